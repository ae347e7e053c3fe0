// The caller's tensors, checked, and arranged as batches of matrices.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "hosts/clib/pengdnn.h"
#include "runtime/run.h"

namespace pengdnn::clib {

using Sizes = std::vector<int64_t>;

constexpr int kMostAxes = 12;

inline void Require(bool condition, const char* otherwise) {
  if (!condition) throw BadArgument(otherwise);
}

inline int64_t CeilDiv(int64_t n, int64_t step) { return (n + step - 1) / step; }
inline int64_t RoundUp(int64_t n, int64_t step) { return CeilDiv(n, step) * step; }
// Throws where the product is too large for any memory.
int64_t Times(int64_t a, int64_t b);
Sizes RowMajor(const Sizes& dims);

// Where memory is, if it is not one of a run's inputs, which count from 0. clib/post_ops.py has the
// same numbers.
enum Source : int64_t {
  kOutput = -1,
  kTemporaries = -2,
  kConstants = -3,
  kTile = -4,
  kResultRoom = -5,
  kOperandRoom = -6
};

struct Tensor {
  int64_t source;
  DType dtype;
  Sizes dims, strides;
  int64_t offset = 0;  // In elements.

  static Tensor Checked(const pengdnn_tensor* tensor, int64_t source, const std::string& name);

  int rank() const { return static_cast<int>(dims.size()); }
  // Negative axes count from the end.
  int64_t dim(int axis) const { return dims[axis < 0 ? axis + rank() : axis]; }
  int64_t stride(int axis) const { return strides[axis < 0 ? axis + rank() : axis]; }
  // The product of the sizes from one axis up to another.
  int64_t Count(int first, int end) const;
  bool IsEmpty() const;
  bool OverlapsItself() const;
  bool IsFloatsAlong(int axis) const {
    return dtype == DType::kF32 && (stride(axis) == 1 || dim(axis) <= 1 || IsEmpty());
  }
  // From the outermost in memory.
  std::vector<int> AxesByStride(int count) const;
  // Of those with several entries, if there are any.
  int InnermostAxis() const;

  void Broadcast(const Sizes& shape, const std::string& name);
  void InsertAxis(int axis);
  // The axis counts from the end.
  void SetAxis(int axis, int64_t dim, int64_t stride) {
    dims.end()[axis] = dim, strides.end()[axis] = stride;
  }
  // Makes the axes from one up to another into one, or returns false if the strides do not allow
  // it.
  bool MergeAxes(int first, int end);
  void MoveAxis(int from, int to);
  void Slice(int axis, int64_t start, int64_t length, int64_t step = 1);
  void Transpose() { MoveAxis(rank() - 1, rank() - 2); }
  // Into [count, the rest].
  void SplitAxis(int axis, int64_t count);
};

// These take tensors of one shape, but for the last `kept` axes, which they leave alone.

// Orders the axes as the first tensor's lie in memory.
void SortAxes(std::vector<Tensor>& tensors, int kept);
// As few axes as all the tensors allow, but at least two.
void Collapse(std::vector<Tensor>& tensors, int kept);

}  // namespace pengdnn::clib
