// The TensorFlow op that stands for one fused region. It creates no thread.
#include <algorithm>
#include <atomic>
#include <deque>
#include <forward_list>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/container/inlined_vector.h"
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
    for (int i = 0; i < helpers && job->WantsHelp(); ++i) {
      pool_.workers->Schedule([job] { job->Help(); });
    }
  }

 private:
  const tf::DeviceBase::CpuWorkerThreads& pool_;
};

// A session's variable that the op knows by name. Finding it anew would cost a small request a
// tenth of its time, and a strong reference would outlive a reset of the session.
class NamedVariable {
 public:
  explicit NamedVariable(std::string name) : name_(std::move(name)) {}

  bool empty() const { return name_.empty(); }

  absl::Status Find(const tf::ResourceMgr& resources, tf::core::RefCountPtr<tf::Var>& variable) {
    const Weak* last = last_.load(std::memory_order_acquire);
    if (last && (variable = last->GetNewRef())) return absl::OkStatus();
    tf::Var* found;
    TF_RETURN_IF_ERROR(resources.Lookup(resources.default_container(), name_, &found));
    variable.reset(found);
    const std::lock_guard lock(mutex_);
    if (last_.load(std::memory_order_relaxed) == last) {
      last_.store(&every_.emplace_front(found), std::memory_order_release);
    }
    return absl::OkStatus();
  }

 private:
  using Weak = tf::core::WeakPtr<tf::Var>;

  const std::string name_;
  std::atomic<const Weak*> last_{nullptr};
  std::mutex mutex_;
  std::forward_list<Weak> every_;  // Other threads may still be reading the earlier ones.
};

// The program's arguments, with each variable standing for its tensor. Variables stay
// under shared locks for the whole run, so that a table is neither copied nor freed meanwhile.
class Arguments {
 public:
  struct Argument {
    const tf::Tensor* tensor;
    tf::core::RefCountPtr<tf::Var> variable;  // Null for a plain tensor.
  };

  ~Arguments() TF_NO_THREAD_SAFETY_ANALYSIS {
    for (tf::Var* variable : locked_) variable->mu()->unlock_shared();
  }

  // For each argument, `named` has a variable, or is empty to take the next input.
  absl::Status Acquire(tf::OpKernelContext* context,
                       std::deque<NamedVariable>& named) TF_NO_THREAD_SAFETY_ANALYSIS {
    const tf::ResourceMgr& resources = *context->resource_manager();
    int next_input = 0;
    for (NamedVariable& name : named) {
      Argument& argument = arguments_.emplace_back();
      if (!name.empty()) {
        TF_RETURN_IF_ERROR(name.Find(resources, argument.variable));
      } else if (argument.tensor = &context->input(next_input++);
                 argument.tensor->dtype() == tf::DT_RESOURCE) {
        const auto handles = argument.tensor->flat<tf::ResourceHandle>();
        if (handles.size() != 1) return absl::InvalidArgumentError("expected one handle");
        TF_RETURN_IF_ERROR(tf::LookupResource(context, handles(0), &argument.variable));
      }
      if (argument.variable) argument.tensor = argument.variable->tensor();
    }
    // Once each and in address order, as TensorFlow's writers lock, or the two could deadlock.
    for (const Argument& argument : arguments_) {
      if (argument.variable) locked_.push_back(argument.variable.get());
    }
    std::sort(locked_.begin(), locked_.end());
    locked_.erase(std::unique(locked_.begin(), locked_.end()), locked_.end());
    for (tf::Var* variable : locked_) variable->mu()->lock_shared();
    for (const Argument& argument : arguments_) {
      if (!argument.tensor->IsInitialized()) {
        return absl::FailedPreconditionError("uninitialized variable");
      }
    }
    return absl::OkStatus();
  }

  const Argument& operator[](size_t i) const { return arguments_[i]; }

 private:
  static constexpr size_t kUsualCount = 128;  // So many take no heap allocation.
  absl::InlinedVector<Argument, kUsualCount> arguments_;
  absl::InlinedVector<tf::Var*, kUsualCount> locked_;
};

// A weight as it was when it was packed. Holding on to its tensor makes TensorFlow write any later
// assignment to a new buffer, so an unchanged address means unchanged values, with two exceptions.
class Snapshot {
 public:
  explicit Snapshot(const Arguments::Argument& weight) : tensor_(*weight.tensor) {
    const size_t size = tensor_.TotalBytes();
    if (!weight.variable) {
      // A TF1 reference variable is assigned in place, which a few samples show.
      const size_t length = std::min(size, kSampleBytes);
      for (const size_t at : {size_t{0}, (size - length) / 2, size - length}) Keep(at, length);
    } else if (weight.variable->copy_on_read_mode) {
      // Any row may be scattered into. Stock TensorFlow copies all of such a variable to read it.
      Keep(0, size);
    }
  }

  bool Matches(const Arguments::Argument& weight) const {
    return weight.tensor->data() == tensor_.data() &&
           std::all_of(kept_.begin(), kept_.end(), [&](const auto& piece) {
             return Bytes(piece.first, piece.second.size()) == piece.second;
           });
  }

 private:
  static constexpr size_t kSampleBytes = 64;

  std::string_view Bytes(size_t at, size_t length) const {
    return {static_cast<const char*>(tensor_.data()) + at, length};
  }
  void Keep(size_t at, size_t length) { kept_.emplace_back(at, Bytes(at, length)); }

  tf::Tensor tensor_;
  std::vector<std::pair<size_t, std::string>> kept_;
};

// Packed or folded weights.
struct Prepared {
  std::vector<Snapshot> sources;
  Pages pages;

  bool IsCurrent(const Description::Preparation& recipe, const Arguments& arguments) const {
    for (size_t i = 0; i < sources.size(); ++i) {
      if (!sources[i].Matches(arguments[recipe.sources[i]])) return false;
    }
    return true;
  }
};

// Finds or makes a preparation's result, one copy for all signatures and fetch sets.
std::shared_ptr<const Prepared> SharePrepared(const Program& program, size_t index, Run& run,
                                              const Arguments& arguments) {
  using Key = std::pair<std::string, std::vector<const void*>>;
  static std::mutex mutex;
  static auto& known = *new std::map<Key, std::weak_ptr<const Prepared>>;

  const auto& recipe = program.preparations[index];
  Key key{recipe.key, {}};
  for (const int64_t source : recipe.sources)
    key.second.push_back(arguments[source].tensor->data());
  const auto find = [&] {
    const auto prepared = known[key].lock();
    return prepared && prepared->IsCurrent(recipe, arguments) ? prepared : nullptr;
  };
  {
    const std::lock_guard lock(mutex);
    if (auto prepared = find()) return prepared;
  }
  // Unlocked, so that a model warming up does not stall the others. Snapshots come first, so that
  // a write during the packing is noticed afterwards.
  const auto fresh = std::make_shared<Prepared>();
  for (const int64_t source : recipe.sources) fresh->sources.emplace_back(arguments[source]);
  fresh->pages = run.Prepare(index);
  const std::lock_guard lock(mutex);
  if (auto rival = find()) return rival;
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
    std::vector<std::string> names;
    OP_REQUIRES_OK(context, context->GetAttr("variables", &names));
    if (names.empty()) names.resize(num_inputs());
    for (const std::string& name : names) variables_.emplace_back(name);
    bool matches = program_->arguments.size() == variables_.size() &&
                   std::count(names.begin(), names.end(), "") == num_inputs() &&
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
    int64_t dims[tf::TensorShape::MaxDimensions()];
    for (size_t i = 0; i < program_->arguments.size(); ++i) {
      const tf::Tensor& tensor = *arguments[i].tensor;
      const size_t rank = tensor.dims();
      for (size_t axis = 0; axis < rank; ++axis) dims[axis] = tensor.dim_size(axis);
      run.Bind(i, {tensor.data(), DTypeOf(tensor.dtype()), rank, dims, nullptr});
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
      if (!weights[i]->IsCurrent(program_->preparations[i], arguments)) return false;
    }
    return true;
  }

  std::unique_ptr<const Program> program_;
  std::deque<NamedVariable> variables_;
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
