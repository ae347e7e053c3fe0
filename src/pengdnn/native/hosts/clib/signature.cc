#include "hosts/clib/signature.h"

#include <limits>

#include "hosts/clib/catalogue.h"

namespace pengdnn::clib {

Signature::Signature(const pengdnn_output* output, std::vector<Tensor> inputs)
    : tensors(std::move(inputs)), inputs(tensors.size()) {
  Require(output, "output is NULL");
  const Tensor out = Tensor::Checked(&output->tensor, kOutput, "the output");
  Require(!out.OverlapsItself(), "the output's strides make its elements overlap");
  Require(output->post_op_count >= 0, "post_op_count is negative");
  Require(output->post_ops || output->post_op_count == 0, "post_ops is NULL");

  tensors.insert(tensors.begin(), out);
  for (int i = 0; i < output->post_op_count; ++i) {
    const pengdnn_post_op& post_op = output->post_ops[i];
    const std::string name = "post_ops[" + std::to_string(i) + "]";
    if (!RoutineNamed(std::to_string(post_op.function))) {
      throw BadArgument(name + " has an unknown function");
    }
    const size_t tensor = post_op.function >= PENGDNN_ADD ? tensors.size() : 0;
    post_ops.push_back({post_op.function, post_op.alpha, post_op.beta, tensor});
    if (tensor == 0) continue;
    const std::string operand = "the operand of " + name;
    tensors.push_back(Tensor::Checked(&post_op.operand, tensor - 1, operand));
    tensors.back().Broadcast(out.dims, operand);
  }
}

Tensor Signature::TakeFloor() {
  const bool is_relu = !post_ops.empty() && post_ops.front().function == PENGDNN_RELU;
  if (is_relu) post_ops.pop_front();
  return Number(is_relu ? 0 : -std::numeric_limits<float>::infinity());
}

void Signature::Prepend(pengdnn_function function, const Tensor& operand) {
  post_ops.push_front({function, 0, 0, tensors.size()});
  tensors.push_back(operand);
}

Tensor Signature::Constant(const Sizes& dims, const std::vector<float>& values) {
  const int64_t start = constants.size();
  constants.insert(constants.end(), values.begin(), values.end());
  const Sizes strides = values.size() == 1 ? Sizes(dims.size(), 0) : RowMajor(dims);
  return {kConstants, DType::kF32, dims, strides, start};
}

Tensor Signature::Take(pengdnn_function function, int axis) {
  const Tensor& out = tensors[0];
  const int64_t length = axis < 0 || out.IsEmpty() ? 1 : out.dims[axis];
  Sizes strides(out.rank(), 0);
  if (length > 1) strides[axis] = 1;
  if (!post_ops.empty() && post_ops.front().function == function) {
    const Tensor& operand = tensors[post_ops.front().tensor];
    if (operand.dtype == DType::kF32 && operand.strides == strides) {
      post_ops.pop_front();
      return operand;
    }
  }
  const int64_t start = constants.size();
  // Adding -0 changes nothing, not even a zero's sign.
  constants.insert(constants.end(), length, function == PENGDNN_ADD ? -0.0f : 1);
  return {kConstants, DType::kF32, out.dims, strides, start};
}

}  // namespace pengdnn::clib
