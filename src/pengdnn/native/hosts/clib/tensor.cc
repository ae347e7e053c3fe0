#include "hosts/clib/tensor.h"

#include <algorithm>
#include <numeric>

namespace pengdnn::clib {
namespace {

// More than any address space holds, and far enough from overflow for sums and byte counts.
constexpr int64_t kMostElements = int64_t{1} << 52;

DType TypeOf(pengdnn_type type, const std::string& name) {
  constexpr DType kTypes[] = {DType::kF32, DType::kBF16, DType::kF16,
                              DType::kI32, DType::kI8,   DType::kU8};
  if (type >= PENGDNN_F32 && type <= PENGDNN_U8) return kTypes[type - PENGDNN_F32];
  throw BadArgument(name + " has the unknown type " + std::to_string(type));
}

}  // namespace

int64_t Times(int64_t a, int64_t b) {
  int64_t product;
  Require(!__builtin_mul_overflow(a, b, &product) && product <= kMostElements,
          "the sizes are too large");
  return product;
}

Sizes RowMajor(const Sizes& dims) {
  Sizes strides(dims.size());
  int64_t stride = 1;
  for (size_t axis = dims.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride = Times(stride, std::max<int64_t>(dims[axis], 1));
  }
  return strides;
}

Tensor Tensor::Checked(const pengdnn_tensor* tensor, int64_t source, const std::string& name) {
  if (!tensor) throw BadArgument(name + " is NULL");
  if (tensor->rank < 0 || tensor->rank > kMostAxes) {
    throw BadArgument(name + " has rank " + std::to_string(tensor->rank));
  }
  if (tensor->rank > 0 && !tensor->dims) throw BadArgument(name + " has no dims");
  const Sizes dims(tensor->dims, tensor->dims + tensor->rank);
  Sizes strides = RowMajor(dims);
  if (tensor->strides) strides.assign(tensor->strides, tensor->strides + tensor->rank);
  for (int axis = 0; axis < tensor->rank; ++axis) {
    if (dims[axis] < 0 || strides[axis] < 0) {
      throw BadArgument(name + " has a negative size or stride");
    }
    if (dims[axis] <= 1) strides[axis] = 0;
    Times(dims[axis], strides[axis]);
  }
  return {source, TypeOf(tensor->type, name), dims, strides};
}

int64_t Tensor::Count(int first, int end) const {
  return std::accumulate(dims.begin() + first, dims.begin() + end, int64_t{1}, Times);
}

bool Tensor::IsEmpty() const { return std::count(dims.begin(), dims.end(), 0) > 0; }

std::vector<int> Tensor::AxesByStride(int count) const {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int a, int b) { return strides[a] > strides[b]; });
  return order;
}

int Tensor::InnermostAxis() const {
  int innermost = rank() - 1;
  for (const int axis : AxesByStride(rank())) innermost = dims[axis] > 1 ? axis : innermost;
  return innermost;
}

bool Tensor::OverlapsItself() const {
  const std::vector<int> order = AxesByStride(rank());
  int64_t extent = 1;
  for (auto axis = order.rbegin(); axis != order.rend() && !IsEmpty(); ++axis) {
    if (dims[*axis] > 1 && strides[*axis] < extent) return true;
    extent += (dims[*axis] - 1) * strides[*axis];
  }
  return false;
}

void Tensor::Broadcast(const Sizes& shape, const std::string& name) {
  while (dims.size() < shape.size()) InsertAxis(0);
  const auto fits = [](int64_t own, int64_t goal) { return own == goal || own == 1; };
  if (!std::equal(dims.begin(), dims.end(), shape.begin(), shape.end(), fits)) {
    throw BadArgument("the sizes of " + name + " do not fit the output's");
  }
  dims = shape;
}

void Tensor::InsertAxis(int axis) {
  dims.insert(dims.begin() + axis, 1);
  strides.insert(strides.begin() + axis, 0);
}

bool Tensor::MergeAxes(int first, int end) {
  int64_t size = 1, step = 0;
  for (int axis = end; axis-- > first; size *= dims[axis]) {
    if (size == 1) step = strides[axis];
    if (dims[axis] > 1 && strides[axis] != step * size) return false;
  }
  for (Sizes* sizes : {&dims, &strides})
    sizes->erase(sizes->begin() + first + 1, sizes->begin() + end);
  dims[first] = size, strides[first] = size > 1 ? step : 0;
  return true;
}

void Tensor::MoveAxis(int from, int to) {
  for (Sizes* sizes : {&dims, &strides}) {
    const int64_t moved = (*sizes)[from];
    sizes->erase(sizes->begin() + from);
    sizes->insert(sizes->begin() + to, moved);
  }
}

void Tensor::Slice(int axis, int64_t start, int64_t length, int64_t step) {
  offset += start * strides[axis];
  dims[axis] = length;
  strides[axis] *= length > 1 ? step : 0;
}

void Tensor::SplitAxis(int axis, int64_t count) {
  InsertAxis(axis);
  dims[axis] = count;
  dims[axis + 1] /= count;
  strides[axis] = count > 1 ? dims[axis + 1] * strides[axis + 1] : 0;
}

void SortAxes(std::vector<Tensor>& tensors, int kept) {
  const std::vector<int> order = tensors[0].AxesByStride(tensors[0].rank() - kept);
  for (Tensor& tensor : tensors) {
    const Tensor before = tensor;
    for (size_t axis = 0; axis < order.size(); ++axis) {
      tensor.dims[axis] = before.dims[order[axis]];
      tensor.strides[axis] = before.strides[order[axis]];
    }
  }
}

void Collapse(std::vector<Tensor>& tensors, int kept) {
  for (int axis = tensors[0].rank() - kept - 1; axis-- > 0;) {
    std::vector<Tensor> merged = tensors;
    const auto merges = [&](Tensor& tensor) { return tensor.MergeAxes(axis, axis + 2); };
    if (std::all_of(merged.begin(), merged.end(), merges)) tensors = std::move(merged);
  }
  for (Tensor& tensor : tensors) {
    while (tensor.rank() < 2) tensor.InsertAxis(0);
  }
}

}  // namespace pengdnn::clib
