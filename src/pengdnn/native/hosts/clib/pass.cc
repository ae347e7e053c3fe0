#include "hosts/clib/pass.h"

#include <algorithm>

#include "hosts/clib/catalogue.h"

namespace pengdnn::clib {
namespace {

// With so many matrices for each thread, an uneven share costs less than cutting every matrix.
constexpr int64_t kEnoughMatrices = 4;
constexpr size_t kMostBuffers = 24;

class CallersThreads final : public Threads {
 public:
  CallersThreads(const pengdnn_threads* threads = nullptr, int count = 1)
      : threads_(threads), count_(threads ? count : 1) {}

  int Count() const override { return count_; }
  Style style() const override { return Style::kFixedShares; }
  void ForkAndJoin(int count, void (*work)(void*, int), void* job) override {
    threads_->run(threads_->context, count, work, job);
  }

 private:
  const pengdnn_threads* const threads_;
  const int count_;
} one_thread;

// Whether the type, and the sizes and strides that a program has as constants, are the tensor's.
bool Fits(const Description::Argument& wanted, const Arguments& arguments) {
  const auto found = arguments.find(wanted.name);
  if (found == arguments.end()) return false;
  const Tensor& tensor = found->second;
  const auto may_be = [](Size size, int64_t n) { return !size.is_constant() || size.word == n; };
  for (int rank = wanted.dims.size(), axis = 0; axis < rank; ++axis) {
    const int64_t dim = tensor.dim(axis - rank), stride = tensor.stride(axis - rank);
    const bool is_stepped = !wanted.strides.empty() && dim > 1 && !tensor.IsEmpty();
    if (!may_be(wanted.dims[axis], dim)) return false;
    if (is_stepped && !may_be(wanted.strides[axis], stride)) return false;
  }
  return wanted.dtype == DType::kAny || wanted.dtype == tensor.dtype;
}

const Program& FormThatFits(const std::string& name, const Arguments& arguments) {
  for (size_t form = 0;; ++form) {
    const Program& program = ProgramNamed(name, form);
    const auto fits = [&](const auto& wanted) { return Fits(wanted, arguments); };
    if (std::all_of(program.arguments.begin(), program.arguments.end(), fits)) return program;
  }
}

}  // namespace

Pass::Pass(const std::string& name, Arguments arguments, Sizes stack, Jobs jobs, int threads)
    : stack_(std::move(stack)), jobs_(std::move(jobs)), threads_(threads) {
  for (const int64_t size : stack_) matrices_ = Times(matrices_, size);
  arguments["call"] = {kConstants, DType::kI64, {sizeof(Call) / sizeof(int64_t)}, {1}};
  arguments["post_ops"] = Numbers({jobs_.most_post_ops});
  const Program& program = FormThatFits(name, arguments);
  planned_ = std::make_unique<pengdnn::Run>(program, one_thread);
  for (size_t i = 0; i < program.arguments.size(); ++i) {
    const auto& wanted = program.arguments[i];
    Tensor& tensor = arguments.at(wanted.name);
    const size_t rank = wanted.dims.size(), outer = tensor.rank() - rank;
    Sizes bytes(tensor.strides.begin() + outer, tensor.strides.end());
    for (int64_t& stride : bytes) stride *= ItemSize(tensor.dtype);
    const bool has_strides = !wanted.strides.empty();
    planned_->Bind(i, {nullptr, tensor.dtype, rank, tensor.dims.data() + outer,
                       has_strides ? bytes.data() : nullptr});
    tensor.strides.resize(outer);
    if (wanted.name == "out") placed_.emplace_back(program.arguments.size(), tensor);
    if (wanted.read_by_phases && i > 0) placed_.emplace_back(i, tensor);
  }
  planned_->Plan();
  Require(program.arguments.size() + 2 <= kMostBuffers, "a program has too many arguments");
  if (planned_->Work() * matrices_ < program.sharing.never_shared_work) threads = threads_ = 1;

  shares_matrices_ =
      threads > 1 && (matrices_ % threads == 0 || matrices_ >= kEnoughMatrices * threads);
  bytes_for_one_thread_ = planned_->ScratchBytes(1);
  scratch_bytes_ =
      shares_matrices_ ? threads * bytes_for_one_thread_ : planned_->ScratchBytes(threads);
}

void Pass::Run(Call& call, char* scratch, const pengdnn_threads* threads) const {
  call.jobs = jobs_.jobs.data(), call.steps = jobs_.steps.data();
  CallersThreads team(threads, threads_);
  if (!shares_matrices_ || !threads) return RunMatrices(call, 0, matrices_, team, scratch);

  const Task task = [](void* const* both, const int64_t* count, int64_t i, void* own, Fault*) {
    const Pass& pass = *static_cast<const Pass*>(both[0]);
    const int64_t first = pass.matrices_ * i / *count, end = pass.matrices_ * (i + 1) / *count;
    pass.RunMatrices(*static_cast<Call*>(both[1]), first, end, one_thread, static_cast<char*>(own));
  };
  void* const both[] = {const_cast<Pass*>(this), &call};
  const int64_t count = std::min<int64_t>(matrices_, kEnoughMatrices * threads_);
  RunPhase({task, both, &count, count, bytes_for_one_thread_, scratch},
           matrices_ * planned_->Work(), *cost_, team, planned_->program().sharing);
}

void Pass::RunMatrices(Call call, int64_t first, int64_t end, Threads& threads,
                       char* scratch) const {
  int64_t index[Jobs::kAxes];
  const auto address = [&](const Tensor& tensor) {
    int64_t offset = tensor.offset;
    for (size_t a = 0; a < tensor.strides.size(); ++a) offset += index[a] * tensor.strides[a];
    const void* start = (tensor.source < 0 ? std::end(call.own) : call.inputs)[tensor.source];
    return static_cast<char*>(const_cast<void*>(start)) + offset * ItemSize(tensor.dtype);
  };
  for (call.matrix = first; call.matrix < end; ++call.matrix) {
    for (int64_t a = stack_.size(), rest = call.matrix; a-- > 0; rest /= stack_[a]) {
      index[a] = rest % stack_[a];
    }
    void* buffers[kMostBuffers];
    buffers[0] = &call;
    for (const auto& [number, tensor] : placed_) buffers[number] = address(tensor);
    if (threads.Count() == 1) {
      planned_->Replay(buffers, scratch);
      continue;
    }
    pengdnn::Run run(*planned_, threads, scratch);
    run.SetBuffer(0, &call);
    for (const auto& [number, tensor] : placed_) run.SetBuffer(number, buffers[number]);
    run.Execute();
  }
}

}  // namespace pengdnn::clib
