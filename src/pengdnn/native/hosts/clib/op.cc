#include "hosts/clib/op.h"

#include <algorithm>

namespace pengdnn::clib {
namespace {

// Threads share elementwise work in items of so many elements, and no more items than this.
constexpr int64_t kItem = 16, kMostItems = 1 << 30;
constexpr int64_t kAlignment = 64, kFewRows = 8;

// A routine takes the last two axes. It can turn squares of them, so the source's contiguous axis
// should be one. Otherwise a very short axis gives way to a longer, which saves calls.
void ChooseRows(std::vector<Tensor>& tensors) {
  const Tensor x = tensors[1];
  int axis = std::find(x.strides.begin(), x.strides.end(), 1) - x.strides.begin();
  if (x.stride(-1) <= 1 || axis == x.rank()) {
    const bool gives_way = x.rank() > 2 && x.dim(-2) < kFewRows && x.dim(-3) > x.dim(-2);
    axis = x.rank() - (gives_way ? 3 : 2);
  }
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
    ChooseRows(tensors);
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

Tensor Op::AsMatrix(const Tensor& tensor) {
  const bool has_no_gaps = tensor.dim(0) == 1 || tensor.stride(0) == tensor.dim(1);
  if (tensor.IsFloatsAlong(1) && has_no_gaps) return tensor;
  const Tensor copy = Temporary(DType::kF32, tensor, 1);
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
