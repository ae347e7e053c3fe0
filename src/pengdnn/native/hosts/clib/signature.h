// What the caller has described: an output, inputs and post-ops, all checked.
#pragma once

#include <deque>
#include <vector>

#include "hosts/clib/tensor.h"

namespace pengdnn::clib {

struct PostOp {
  pengdnn_function function;
  float alpha, beta;
  size_t tensor;  // Its operand's position among the tensors. 0, the output's, if it has none.
};

struct Signature {
  Signature(const pengdnn_output* output, std::vector<Tensor> inputs);
  // For the library's own use of a program.
  explicit Signature(std::vector<Tensor> tensors)
      : tensors(std::move(tensors)), inputs(this->tensors.size() - 1) {}

  // A program applies some post-ops itself. This drops the first if it is an ADD or a MUL of a
  // vector along an axis, and gives its operand. Otherwise it gives one that changes nothing. With
  // a negative axis, the operand is one number.
  Tensor Take(pengdnn_function function, int axis);
  // The same for a RELU, as the least value.
  Tensor TakeFloor();
  // The operand is the library's own, and has the output's shape.
  void Prepend(pengdnn_function function, const Tensor& operand);
  // Of shape [1, 1].
  Tensor Number(float value) { return Constant({1, 1}, {value}); }
  // Row-major, or with one value for all elements.
  Tensor Constant(const Sizes& dims, const std::vector<float>& values);

  // The output, the inputs, and the post-ops' operands, which have been broadcast.
  std::vector<Tensor> tensors;
  size_t inputs;
  std::deque<PostOp> post_ops;
  std::vector<float> constants;
};

}  // namespace pengdnn::clib
