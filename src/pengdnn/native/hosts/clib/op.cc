#include "hosts/clib/op.h"

#include <algorithm>

namespace pengdnn::clib {
namespace {

// Threads share elementwise work in items of so many elements, and no more items than this.
constexpr int64_t kItem = 16, kMostItems = 1 << 30;
constexpr int64_t kAlignment = 64;

// A routine turns squares of its last two axes, so the source's contiguous axis should be one.
void PairForTransposing(std::vector<Tensor>& tensors) {
  const Sizes strides = tensors[1].strides;
  const size_t axis = std::find(strides.begin(), strides.end(), 1) - strides.begin();
  if (axis + 2 >= strides.size() || strides.back() <= 1) return;
  for (Tensor& tensor : tensors) tensor.MoveAxis(axis, tensor.rank() - 2);
}

}  // namespace

Op::Op(Signature signature, int threads) : signature(std::move(signature)), threads_(threads) {
  Require(threads >= 1, "threads must be at least 1");
}

void Op::Add(const std::string& program, Arguments arguments, Sizes stack, Jobs jobs) {
  passes_.emplace_back(program, std::move(arguments), std::move(stack), std::move(jobs), threads_);
  pass_bytes_ = std::max(pass_bytes_, passes_.back().ScratchBytes());
}

void Op::Compute(std::vector<std::vector<Tensor>> parts, const std::deque<PostOp>& post_ops) {
  Jobs jobs;
  int64_t elements = 0;
  for (auto& tensors : parts) {
    if (tensors[0].IsEmpty()) continue;
    SortAxes(tensors, 0);
    Collapse(tensors, 0);
    PairForTransposing(tensors);
    elements += tensors[0].Count(0, tensors[0].rank());
    jobs.Add(std::move(tensors), 1, post_ops);
  }
  const int64_t items = std::min(CeilDiv(elements, kItem), kMostItems);
  const Tensor shape = Numbers({items, static_cast<int64_t>(jobs.jobs.size())});
  Add("jobs", {{"shape", shape}}, {}, std::move(jobs));
}

void Op::Finish(const Tensor& result) {
  std::vector<Tensor> tensors = signature.tensors;
  std::fill_n(tensors.begin() + 1, signature.inputs, result);
  Compute({tensors}, signature.post_ops);
}

Tensor Op::Temporary(DType dtype, const Tensor& like, int innermost) {
  std::vector<int> order = like.AxesByStride(like.rank());
  innermost += innermost < 0 ? like.rank() : 0;
  std::stable_partition(order.begin(), order.end(), [&](int axis) { return axis != innermost; });
  Tensor tensor{kTemporaries, dtype, like.dims, like.dims, temporary_bytes_ / ItemSize(dtype)};
  int64_t count = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    tensor.strides[*axis] = like.dims[*axis] > 1 ? count : 0;
    count = Times(count, like.dims[*axis]);
  }
  temporary_bytes_ += RoundUp(count * ItemSize(dtype), kAlignment);
  return tensor;
}

Tensor Op::AsFloats(const Tensor& tensor, int axis) {
  if (tensor.IsFloatsAlong(axis)) return tensor;
  const Tensor copy = Temporary(DType::kF32, tensor, axis);
  Copy(copy, tensor);
  return copy;
}

size_t Op::ScratchBytes() const {
  if (signature.tensors[0].IsEmpty()) return 0;
  return pass_bytes_ + (temporary_bytes_ ? temporary_bytes_ + kAlignment : 0);
}

void Op::Run(const void* const* inputs, void* out, void* scratch,
             const pengdnn_threads* threads) const {
  if (signature.tensors[0].IsEmpty()) return;
  Require(inputs, "inputs is NULL");
  for (const Tensor& tensor : signature.tensors) {
    Require(tensor.source < 0 || inputs[tensor.source] || tensor.IsEmpty(), "an input is NULL");
  }
  Require(out, "out is NULL");
  Require(scratch || pass_bytes_ + temporary_bytes_ == 0, "scratch is NULL");
  Require(!threads || threads->run, "threads->run is NULL");

  // A null scratch would have the runtime allocate its own.
  char* memory = static_cast<char*>(scratch ? scratch : out);
  if (temporary_bytes_) memory += -reinterpret_cast<uintptr_t>(memory) % kAlignment;
  Call call{inputs, 0, nullptr, nullptr, {signature.constants.data(), memory, out}};
  for (const Pass& pass : passes_) pass.Run(call, memory + temporary_bytes_, threads);
}

}  // namespace pengdnn::clib
