// The TensorFlow op that stands for one fused region. It creates no thread.
#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/run.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/core/platform/threadpool.h"

namespace pengdnn {
namespace {

namespace tf = tensorflow;

// Not ParallelFor: its caller sleeps instead of working, and nested calls can deadlock the pool.
class IntraOpThreads final : public Threads {
 public:
  explicit IntraOpThreads(tf::OpKernelContext* context)
      : pool_(*context->device()->tensorflow_cpu_worker_threads()) {}

  int Count() const override { return pool_.num_threads; }

  void Lend(const std::shared_ptr<Job>& job, int helpers) noexcept override {
    for (int i = 0; i < helpers; ++i) pool_.workers->Schedule([job] { job->Help(); });
  }

 private:
  const tf::DeviceBase::CpuWorkerThreads& pool_;
};

// The program's arguments, with each variable standing for its tensor. Variables stay
// under shared locks for the whole run, so that a table is neither copied nor freed meanwhile.
class Arguments {
 public:
  ~Arguments() TF_NO_THREAD_SAFETY_ANALYSIS {
    for (tf::Var* variable : locked_) variable->mu()->unlock_shared();
  }

  // For each argument, `names` has the name of a variable, or is empty to take the next input.
  absl::Status Acquire(tf::OpKernelContext* context,
                       const std::vector<std::string>& names) TF_NO_THREAD_SAFETY_ANALYSIS {
    tensors_.reserve(names.size());
    variables_.reserve(names.size());
    const tf::ResourceMgr& resources = *context->resource_manager();
    int next_input = 0;
    for (const std::string& name : names) {
      if (!name.empty()) {
        tf::Var* variable;
        TF_RETURN_IF_ERROR(resources.Lookup(resources.default_container(), name, &variable));
        tensors_.push_back(variables_.emplace_back(variable)->tensor());
        continue;
      }
      const tf::Tensor* tensor = &context->input(next_input++);
      if (tensor->dtype() == tf::DT_RESOURCE) {
        if (tensor->NumElements() != 1) return absl::InvalidArgumentError("expected one handle");
        TF_RETURN_IF_ERROR(tf::LookupResource(context, tensor->flat<tf::ResourceHandle>()(0),
                                              &variables_.emplace_back()));
        tensor = variables_.back()->tensor();
      }
      tensors_.push_back(tensor);
    }
    // Once each and in address order, as TensorFlow's writers lock, or the two could deadlock.
    locked_.reserve(variables_.size());
    for (const auto& variable : variables_) locked_.push_back(variable.get());
    std::sort(locked_.begin(), locked_.end());
    locked_.erase(std::unique(locked_.begin(), locked_.end()), locked_.end());
    for (tf::Var* variable : locked_) variable->mu()->lock_shared();
    for (const tf::Tensor* tensor : tensors_) {
      if (!tensor->IsInitialized()) return absl::FailedPreconditionError("uninitialized variable");
    }
    return absl::OkStatus();
  }

  const tf::Tensor& operator[](size_t i) const { return *tensors_[i]; }

 private:
  std::vector<const tf::Tensor*> tensors_;
  std::vector<tf::core::RefCountPtr<tf::Var>> variables_;
  std::vector<tf::Var*> locked_;
};

// Packed or folded weights. They hold on to their sources, which makes TensorFlow write any later
// assignment to a new buffer: an unchanged address then means unchanged values.
struct Prepared {
  std::vector<tf::Tensor> sources;
  Pages pages;
};

// Finds or makes a preparation's result, one copy for all signatures and fetch sets.
std::shared_ptr<const Prepared> SharePrepared(const Program& program, size_t index, Run& run,
                                              const Arguments& arguments) {
  using Key = std::pair<std::string, std::vector<const void*>>;
  static std::mutex mutex;
  static auto& known = *new std::map<Key, std::weak_ptr<const Prepared>>;

  Key key{program.preparations[index].key, {}};
  std::vector<tf::Tensor> sources;
  for (const int64_t source : program.preparations[index].sources) {
    sources.push_back(arguments[source]);
    key.second.push_back(arguments[source].data());
  }
  {
    const std::lock_guard lock(mutex);
    if (auto prepared = known[key].lock()) return prepared;
  }
  // Unlocked, so that a model warming up does not stall the others.
  auto fresh = std::make_shared<const Prepared>(Prepared{std::move(sources), run.Prepare(index)});
  const std::lock_guard lock(mutex);
  if (auto rival = known[key].lock()) return rival;
  known[key] = fresh;
  for (auto entry = known.begin(); entry != known.end();) {
    entry = entry->second.expired() ? known.erase(entry) : std::next(entry);
  }
  return fresh;
}

DType DTypeOf(tf::DataType type) {
  switch (type) {
    case tf::DT_FLOAT:
      return DType::kF32;
    case tf::DT_INT32:
      return DType::kI32;
    case tf::DT_INT64:
      return DType::kI64;
    case tf::DT_BOOL:
      return DType::kBool;
    case tf::DT_BFLOAT16:
      return DType::kBF16;
    case tf::DT_HALF:
      return DType::kF16;
    case tf::DT_INT8:
      return DType::kI8;
    case tf::DT_UINT8:
      return DType::kU8;
    default:
      return DType::kAny;
  }
}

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
    OP_REQUIRES_OK(context, context->GetAttr("variables", &variables_));
    if (variables_.empty()) variables_.resize(num_inputs());
    bool matches = program_->arguments.size() == variables_.size() &&
                   std::count(variables_.begin(), variables_.end(), "") == num_inputs() &&
                   program_->outputs.size() == static_cast<size_t>(num_outputs());
    for (int i = 0; matches && i < num_outputs(); ++i) {
      matches = program_->outputs[i].dtype == DTypeOf(output_type(i));
    }
    OP_REQUIRES(context, matches,
                absl::InvalidArgumentError("pengdnn: the node does not match its program"));
  }

  void Compute(tf::OpKernelContext* context) override {
    try {
      context->SetStatus(Serve(context));
    } catch (const std::logic_error& error) {  // BadArgument and BadId
      context->SetStatus(absl::InvalidArgumentError(Message(error)));
    } catch (const std::bad_alloc& error) {
      context->SetStatus(absl::ResourceExhaustedError(Message(error)));
    }
  }

 private:
  using Weights = std::vector<std::shared_ptr<const Prepared>>;

  static std::string Message(const std::exception& error) {
    return std::string("pengdnn: ") + error.what();
  }

  absl::Status Serve(tf::OpKernelContext* context) {
    Arguments arguments;
    TF_RETURN_IF_ERROR(arguments.Acquire(context, variables_));
    IntraOpThreads threads(context);
    Run run(*program_, threads);
    for (size_t i = 0; i < variables_.size(); ++i) {
      const tf::Tensor& tensor = arguments[i];
      const auto dims = tensor.shape().dim_sizes();
      run.Bind(i, {tensor.data(), DTypeOf(tensor.dtype()), dims.size(), dims.data(), nullptr});
    }
    run.Plan();

    const auto weights = CurrentWeights(run, arguments);
    for (size_t i = 0; i < weights->size(); ++i) run.SetPrepared(i, (*weights)[i]->pages);
    for (int i = 0; i < num_outputs(); ++i) {
      tf::TensorShape shape;
      for (const Size dim : program_->outputs[i].dims) {
        TF_RETURN_IF_ERROR(shape.AddDimWithStatus(run.Value(dim)));
      }
      tf::Tensor* output;
      TF_RETURN_IF_ERROR(context->allocate_output(i, shape, &output));
      run.SetOutput(i, output->data());
    }
    run.Execute();
    return absl::OkStatus();
  }

  std::shared_ptr<const Weights> CurrentWeights(Run& run, const Arguments& arguments) {
    const auto kept = std::atomic_load(&weights_);
    if (kept && AreCurrent(*kept, arguments)) return kept;
    const auto fresh = std::make_shared<Weights>();
    for (size_t i = 0; i < program_->preparations.size(); ++i) {
      fresh->push_back(SharePrepared(*program_, i, run, arguments));
    }
    std::atomic_store<const Weights>(&weights_, fresh);
    return fresh;
  }

  bool AreCurrent(const Weights& weights, const Arguments& arguments) const {
    for (size_t i = 0; i < weights.size(); ++i) {
      const auto& sources = program_->preparations[i].sources;
      for (size_t j = 0; j < sources.size(); ++j) {
        if (weights[i]->sources[j].data() != arguments[sources[j]].data()) return false;
      }
    }
    return true;
  }

  std::unique_ptr<const Program> program_;
  std::vector<std::string> variables_;
  std::shared_ptr<const Weights> weights_;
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

// Stored models name this op and these attributes, so none of them may change.
REGISTER_OP("PengDnnRegion")
    .Input("inputs: Tin")
    .Output("outputs: Tout")
    .Attr("Tin: list(type) >= 0")
    .Attr("Tout: list(type)")
    .Attr("shapes: list(shape)")
    .Attr("programs: list(string)")
    .Attr("variables: list(string) = []")
    .SetIsStateful()
    .SetShapeFn(OutputShapes);

REGISTER_KERNEL_BUILDER(Name("PengDnnRegion").Device(tf::DEVICE_CPU), RegionOp);

}  // namespace pengdnn
