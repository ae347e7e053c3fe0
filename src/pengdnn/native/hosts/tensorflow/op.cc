// The TensorFlow op that stands for one fused region. It creates no thread.
#include "tensorflow/core/framework/op.h"

#include <algorithm>
#include <deque>
#include <memory>
#include <vector>

#include "hosts/tensorflow/arguments.h"
#include "hosts/tensorflow/fallback.h"
#include "hosts/tensorflow/flat_forms.h"
#include "hosts/tensorflow/strings.h"
#include "hosts/tensorflow/usual_plan.h"
#include "hosts/tensorflow/weights.h"
#include "runtime/current.h"
#include "runtime/run.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/core/platform/threadpool.h"

namespace pengdnn {
namespace {

// Not ParallelFor: its caller sleeps instead of working, and nested calls can deadlock the pool.
class IntraOpThreads final : public Threads {
 public:
  explicit IntraOpThreads(tf::OpKernelContext* context)
      : pool_(*context->device()->tensorflow_cpu_worker_threads()) {}

  int Count() const override { return pool_.num_threads; }

  void Lend(const std::shared_ptr<Job>& job, int helpers) noexcept override {
    for (int i = 0; i < helpers && job->WantsHelp(); ++i) {
      pool_.workers->Schedule([job] { job->Help(); });
    }
  }

 private:
  const tf::DeviceBase::CpuWorkerThreads& pool_;
};

class RegionOp : public tf::OpKernel {
 public:
  explicit RegionOp(tf::OpKernelConstruction* context) : OpKernel(context) {
    std::vector<std::string> programs;
    OP_REQUIRES_OK(context, context->GetAttr("programs", &programs));
    try {
      program_ = std::make_unique<Program>(
          std::vector<std::string_view>(programs.begin(), programs.end()));
    } catch (const std::exception& error) {
      context->SetStatus(absl::FailedPreconditionError(Message(error)));
      return;
    }
    OP_REQUIRES_OK(context, ReadSources(context));
    const auto is_input = [](const Source& source) { return source.is_input(); };
    bool matches = program_->arguments.size() <= sources_.size() &&
                   std::count_if(sources_.begin(), sources_.end(), is_input) == num_inputs() &&
                   program_->outputs.size() == static_cast<size_t>(num_outputs());
    for (int i = 0; matches && i < num_outputs(); ++i) {
      matches = program_->outputs[i].dtype == DTypeOf(output_type(i));
    }
    std::vector<int> flat_inputs, flat_outputs;
    OP_REQUIRES_OK(context, context->GetAttr("flat_inputs", &flat_inputs));
    OP_REQUIRES_OK(context, context->GetAttr("flat_outputs", &flat_outputs));
    OP_REQUIRES(context, matches && flat_forms_.Assign(flat_inputs, flat_outputs, *program_),
                absl::InvalidArgumentError("pengdnn: the node does not match its program"));
    for (size_t i = 0; i < program_->arguments.size(); ++i) {
      if (program_->arguments[i].dtype == DType::kString) string_arguments_.push_back(i);
    }
  }

  void Compute(tf::OpKernelContext* context) override {
    try {
      context->SetStatus(Serve(context));
    } catch (const BadArgument& misfit) {  // The variables are unlocked again.
      context->SetStatus(Fallback::Exists(def()) ? fallback_.Serve(context, sources_, misfit.what())
                                                 : absl::InvalidArgumentError(Message(misfit)));
    } catch (const Hazardous& error) {
      context->SetStatus(absl::InvalidArgumentError(Message(error)));
    } catch (const Malformed& error) {  // TensorFlow's parser takes some records that ours doubts.
      const absl::Status status = fallback_.Serve(context, sources_, error.what());
      if (status.ok()) return;
      context->SetStatus(absl::InvalidArgumentError(
          absl::StrCat(Message(error), ". TensorFlow says: ", status.message())));
    } catch (const std::logic_error& error) {  // BadId
      context->SetStatus(absl::InvalidArgumentError(Message(error)));
    } catch (const absl::Status& status) {
      context->SetStatus(status);
    } catch (const std::bad_alloc& error) {
      context->SetStatus(absl::ResourceExhaustedError(Message(error)));
    }
  }

 private:
  // From one request to the next.
  struct Kept {
    std::shared_ptr<const Pins> pins;
    Held prepared;
  };
  struct Habit {
    std::unique_ptr<UsualPlan> plan;
    int patience = 0;  // How many more unusual requests in a row leave the plan as it is.
  };
  using Lease = Current<Kept, Habit>::Lease;
  // So that traffic of many shapes does not pay for keeping each one's plan.
  static constexpr int kPatience = 16;

  static std::string Message(const std::exception& error) {
    return std::string("pengdnn: ") + error.what();
  }

  absl::Status ReadSources(tf::OpKernelConstruction* context) {
    std::vector<std::string> names;
    std::vector<int> kinds;
    std::string marker;
    TF_RETURN_IF_ERROR(context->GetAttr("variables", &names));
    TF_RETURN_IF_ERROR(context->GetAttr("variable_kinds", &kinds));
    TF_RETURN_IF_ERROR(context->GetAttr("shared_name", &marker));
    if (names.empty()) names.resize(num_inputs());
    kinds.resize(names.size(), Source::kVariable);
    // A loader may put a scope before every node's name, or a suffix after every shared name. The
    // marker, which was this node's name and a bar, shows what it has done to the variables'.
    const size_t bar = std::min(marker.find('|'), marker.size());
    const std::string suffix = marker.substr(std::min(bar + 1, marker.size()));
    const std::string scope = name().substr(0, name().size() - std::min(bar, name().size()));
    for (size_t i = 0; i < names.size(); ++i) {
      const bool is_table =
          i < program_->arguments.size() && program_->arguments[i].dtype == DType::kVocabulary;
      const auto kind = is_table ? Source::kTable : static_cast<Source::Kind>(kinds[i]);
      const bool is_scoped = kind == Source::kReferenceVariable && suffix.empty();
      sources_.emplace_back(kind,
                            names[i].empty() ? "" : (is_scoped ? scope : "") + names[i] + suffix);
    }
    return absl::OkStatus();
  }

  absl::Status Serve(tf::OpKernelContext* context) {
    Lease kept(kept_);
    if (!kept.get() || !kept->pins->AreCurrent()) {
      const auto pins = std::make_shared<Pins>(*program_);
      TF_RETURN_IF_ERROR(pins->Acquire(context, sources_));
      if (!kept.get()) pins->MoveTablesToHugePages();  // Too slow for any but the first request.
      kept.Replace(std::make_shared<Kept>(Kept{pins, kept.get() ? kept->prepared : Held()}));
    }
    IntraOpThreads threads(context);
    UsualPlan* const plan = kept.own().plan.get();
    if (!plan || !plan->Admit(context)) return PlanAndServe(context, kept, threads);
    kept.own().patience = kPatience;
    Run run(plan->planned(), threads, nullptr);
    for (int i = 0; i < num_outputs(); ++i) {
      tf::Tensor* output;
      TF_RETURN_IF_ERROR(context->allocate_output(i, plan->OutputShape(i), &output));
      run.SetOutput(i, output->data());
    }
    SetPrepared(run, kept->prepared);
    run.Execute();
    return absl::OkStatus();
  }

  static void SetPrepared(Run& run, const Held& held) {
    for (size_t i = 0; i < held.size(); ++i) run.SetPrepared(i, held[i]->pages.On());
  }

  absl::Status PlanAndServe(tf::OpKernelContext* context, Lease& kept, Threads& threads) {
    const Pins& pins = *kept->pins;
    Arguments arguments(pins);
    TF_RETURN_IF_ERROR(arguments.Acquire(context, sources_));
    Run run(pins.bound(), threads, nullptr);
    int64_t dims[tf::TensorShape::MaxDimensions() + 1];
    FlatForms::Counts flat;
    for (const size_t i : pins.others()) {
      if (const Vocabulary* vocabulary = arguments[i].vocabulary) {
        run.Bind(i, {vocabulary, DType::kVocabulary, 0, dims, nullptr});
        continue;
      }
      const tf::Tensor& tensor = *arguments[i].tensor;
      size_t rank = tensor.dims();
      for (size_t axis = 0; axis < rank; ++axis) dims[axis] = tensor.dim_size(axis);
      if (rank + 1 == program_->arguments[i].dims.size() && flat_forms_.Admit(i, flat)) {
        std::copy_backward(dims + 1, dims + rank, dims + rank + 1);
        dims[1] = 1;
        ++rank;
      }
      const bool is_table =
          tensor.dtype() == tf::DT_STRING && program_->arguments[i].dtype == DType::kStringTable;
      const DType dtype = is_table ? DType::kStringTable : DTypeOf(tensor.dtype());
      run.Bind(i, {tensor.data(), dtype, rank, dims, nullptr});
    }
    size_t string_count = 0;
    for (const size_t i : string_arguments_) string_count += arguments[i].tensor->NumElements();
    InputStrings input_strings(string_count);
    for (const size_t i : string_arguments_) {
      run.SetBuffer(i, input_strings.HandlesOf(*arguments[i].tensor));
    }
    flat_forms_.RequireWholeGroups(flat);
    run.Plan();

    Refresh(kept, run, TensorWeights(arguments));
    SetPrepared(run, kept->prepared);
    OutputStrings output_strings;
    const auto allocate = [&](size_t i) -> void* {
      tf::TensorShape shape;
      for (const Size dim : program_->outputs[i].dims)
        Require(shape.AddDimWithStatus(run.Value(dim)));
      if (flat_forms_.IsFlatOutput(i, flat)) shape.RemoveDim(1);
      tf::Tensor* output;
      Require(context->allocate_output(i, shape, &output));
      return output->dtype() == tf::DT_STRING ? output_strings.HandlesFor(*output) : output->data();
    };
    for (int i = 0; i < num_outputs(); ++i) {
      if (program_->outputs[i].round == 0) run.SetOutput(i, allocate(i));
    }
    if (Habit& habit = kept.own(); habit.patience-- == 0) {
      habit.patience = kPatience;
      if (UsualPlan::Suits(*program_, arguments)) {
        habit.plan = std::make_unique<UsualPlan>(context, pins, kept->prepared, run);
      }
    }
    run.Execute(std::cref(allocate));  // By reference, it allocates nothing.
    output_strings.Copy();
    return absl::OkStatus();
  }

  static void Require(absl::Status status) {
    if (!status.ok()) throw status;
  }

  void Refresh(Lease& kept, Run& run, const Weights& weights) {
    if (AreCurrent(kept->prepared, weights)) return;
    const auto fresh = std::make_shared<Kept>(Kept{kept->pins});
    for (size_t i = 0; i < program_->preparations.size(); ++i) {
      fresh->prepared.push_back(FindOrPrepare(run, i, weights));
    }
    kept.Replace(fresh);
  }

  bool AreCurrent(const Held& held, const Weights& weights) const {
    if (held.size() != program_->preparations.size()) return false;
    for (size_t i = 0; i < held.size(); ++i) {
      if (!held[i]->IsCurrent(program_->preparations[i], weights)) return false;
    }
    return true;
  }

  std::unique_ptr<const Program> program_;
  // For the program's arguments, and then for the inputs that only the fallback reads.
  std::deque<Source> sources_;
  std::vector<size_t> string_arguments_;
  Current<Kept, Habit> kept_;
  FlatForms flat_forms_;
  Fallback fallback_;
};

class FallbackCountOp : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    context->set_output(0, tf::Tensor(Fallback::Count()));
  }
};

absl::Status OutputShapes(tf::shape_inference::InferenceContext* context) {
  std::vector<tf::PartialTensorShape> shapes;
  TF_RETURN_IF_ERROR(context->GetAttr("shapes", &shapes));
  if (shapes.size() != static_cast<size_t>(context->num_outputs())) {
    return absl::InvalidArgumentError("pengdnn: expected a shape for each output");
  }
  for (size_t i = 0; i < shapes.size(); ++i) {
    tf::shape_inference::ShapeHandle shape;
    TF_RETURN_IF_ERROR(context->MakeShapeFromPartialTensorShape(shapes[i], &shape));
    context->set_output(i, shape);
  }
  return absl::OkStatus();
}

}  // namespace

// Stored models name this op and these attributes, so none may change, and a new one needs a
// default.
REGISTER_OP("PengDnnRegion")
    .Input("inputs: Tin")
    .Output("outputs: Tout")
    .Attr("Tin: list(type) >= 0")
    .Attr("Tout: list(type)")
    .Attr("shapes: list(shape)")
    .Attr("programs: list(string)")
    .Attr("variables: list(string) = []")
    .Attr("variable_kinds: list(int) = []")
    .Attr("shared_name: string = ''")
    .Attr("fallback: string = ''")
    .Attr("flat_inputs: list(int) = []")
    .Attr("flat_outputs: list(int) = []")
    .SetIsStateful()
    .SetShapeFn(OutputShapes);

REGISTER_KERNEL_BUILDER(Name("PengDnnRegion").Device(tf::DEVICE_CPU), RegionOp);

REGISTER_OP("PengDnnFallbackCount")
    .Output("count: int64")
    .SetIsStateful()
    .SetShapeFn(tf::shape_inference::ScalarShape);

REGISTER_KERNEL_BUILDER(Name("PengDnnFallbackCount").Device(tf::DEVICE_CPU), FallbackCountOp);

}  // namespace pengdnn
