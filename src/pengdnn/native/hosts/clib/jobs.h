// The table from which generated code applies post-ops, and converts between types and layouts.
// clib/post_ops.py reads these structures, word by word.
#pragma once

#include "hosts/clib/signature.h"

namespace pengdnn::clib {

struct Jobs {
  // Groups and a product's rows can each add an axis.
  static constexpr int kAxes = kMostAxes + 2;

  // Sizes and strides start with the last axis.
  struct Place {
    int64_t source, item_bytes, offset, strides[kAxes];
  };
  // One call of a routine: out = f(x, y, alpha, beta).
  struct Step {
    const void* routine;
    float alpha, beta;
    Place out, x, y;
  };
  struct Job {
    int64_t first_step, end_step, rank, rows, cuts_rows, dims[kAxes];
  };

  // Has tensors[0] computed from tensors[x] by the post-ops. The tensors have one shape, and their
  // rows are numbered through all but the last axis.
  void Add(std::vector<Tensor> tensors, size_t x, const std::deque<PostOp>& post_ops = {});

  std::vector<Job> jobs;
  std::vector<Step> steps;
  int64_t most_post_ops = 0;
};

// A program's own tile of a tensor of this shape.
inline Tensor TileLike(const Tensor& tensor, DType dtype) {
  return {kTile, dtype, tensor.dims, RowMajor(tensor.dims)};
}

}  // namespace pengdnn::clib
