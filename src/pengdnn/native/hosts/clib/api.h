// Turns exceptions into the statuses that the C functions return.
#pragma once

#include <functional>

#include "hosts/clib/op.h"

struct pengdnn_op : pengdnn::clib::Op {};

namespace pengdnn::clib {

// `plan` checks a description and plans its operation.
pengdnn_status Create(pengdnn_op** op, const std::function<Op()>& plan);

// For an operation whose one input has the output's shape.
inline Op OfSameShape(const pengdnn_tensor* x, const pengdnn_output* output, int threads) {
  Op op({output, {Tensor::Checked(x, 0, "x")}}, threads);
  const auto& tensors = op.signature.tensors;
  Require(tensors[0].dims == tensors[1].dims, "x and the output differ in shape");
  return op;
}

}  // namespace pengdnn::clib
