// The operations that read each element of their input about once.
#include "hosts/clib/chain.h"
#include "hosts/clib/operations.h"

namespace pengdnn::clib {
namespace {

Signature SameShape(const pengdnn_tensor* x, const pengdnn_output* output) {
  Signature signature = Signature::Checked(output, {Tensor::Checked(x, {Buffer::kInput}, "x")});
  Require(signature.tensors[0].dims == signature.tensors[1].dims,
          "x and the output differ in shape");
  return signature;
}

Work ElementwiseWork(std::vector<Tensor> tensors, const std::vector<PostOp>& post_ops) {
  SortAxes(tensors, 0);
  Collapse(tensors, 0);
  return {std::move(tensors), {}, [&post_ops](Steps& steps, const std::vector<Matrix>& blocks) {
            Chain(steps, post_ops, blocks).Finish(blocks[1]);
          }};
}

// With `axis` as the columns, which blocks do not cut.
Work AlongLines(std::vector<Tensor> tensors, int axis) {
  for (Tensor& tensor : tensors) tensor.MoveAxis(axis, tensor.rank() - 1);
  SortAxes(tensors, 1);
  Collapse(tensors, 1);
  Grain grain;
  grain.column_step = tensors[0].dim(-1);
  return {std::move(tensors), grain, {}};
}

}  // namespace

Op Elementwise(const pengdnn_tensor* x, const pengdnn_output* output, int threads) {
  const auto [tensors, post_ops] = SameShape(x, output);
  return Op(tensors, {ElementwiseWork(tensors, post_ops)}, threads);
}

Op Softmax(const pengdnn_tensor* x, int axis, const pengdnn_output* output, int threads) {
  const Signature signature = SameShape(x, output);
  Require(axis >= 0 && axis < x->rank, "axis is out of range");
  Work work = AlongLines(signature.tensors, axis);
  const Tensor& out = work.tensors[0];
  const bool runs_down = out.stride(-2) == 1 && out.dim(-1) > 1;
  if (runs_down) {
    work.grain = {out.dim(-1)};
    for (Tensor& tensor : work.tensors) tensor.MoveAxis(tensor.rank() - 1, tensor.rank() - 2);
  }
  work.write = [&](Steps& steps, const std::vector<Matrix>& blocks) {
    Chain chain(steps, signature.post_ops, blocks);
    const Matrix input = steps.Floats(blocks[1], kResult), result = chain.Destination();
    steps.Call(runs_down ? "softmax.down" : "softmax", result, {input});
    chain.Finish(result);
  };
  return Op(signature.tensors, {work}, threads);
}

Op LayerNorm(const pengdnn_tensor* x, float epsilon, const pengdnn_output* output, int threads) {
  const Signature signature = SameShape(x, output);
  Require(x->rank > 0, "x has no axis");
  Require(epsilon >= 0, "epsilon is negative or NaN");
  Work work = AlongLines(signature.tensors, x->rank - 1);
  work.write = [&](Steps& steps, const std::vector<Matrix>& blocks) {
    Chain chain(steps, signature.post_ops, blocks);
    const Matrix scales = chain.TakeScales(), shifts = chain.TakeShifts();
    const Matrix input = steps.Floats(blocks[1], kResult), result = chain.Destination();
    steps.Call("layer_norm", result, {input, scales, shifts, steps.Constant(epsilon)});
    chain.Finish(result);
  };
  return Op(signature.tensors, {work}, threads);
}

Op Concat(const pengdnn_tensor* parts, int count, int axis, const pengdnn_output* output,
          int threads) {
  Require(parts && count > 0, "there are no parts");
  std::vector<Tensor> inputs;
  for (int i = 0; i < count; ++i) {
    const std::string name = "parts[" + std::to_string(i) + "]";
    inputs.push_back(Tensor::Checked(parts + i, {Buffer::kInput, i}, name));
  }
  const auto [tensors, post_ops] = Signature::Checked(output, inputs);
  if (!post_ops.empty()) throw Refused("a concat takes no post-ops");
  Tensor slot = tensors[0];
  Require(axis >= 0 && axis < slot.rank(), "axis is out of range");

  std::vector<Work> works;
  int64_t left = slot.dims[axis];
  for (const Tensor& part : inputs) {
    Require(part.rank() == slot.rank(), "a part and the output differ in rank");
    slot.dims[axis] = part.dims[axis];
    Require(part.dims == slot.dims, "a part and the output differ in more than the axis");
    Require((left -= part.dims[axis]) >= 0, "the parts are longer than the output");
    works.push_back(ElementwiseWork({slot, part}, post_ops));
    slot.offset += part.dims[axis] * slot.strides[axis];
  }
  Require(left == 0, "the parts are shorter than the output");
  return Op(tensors, works, threads);
}

}  // namespace pengdnn::clib
