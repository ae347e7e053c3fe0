// The operations in which each output has one input.
#include "hosts/clib/api.h"

namespace pengdnn::clib {

extern "C" pengdnn_status pengdnn_create_elementwise(const pengdnn_tensor* x,
                                                     const pengdnn_output* output, int threads,
                                                     pengdnn_op** made) {
  return Create(made, [&] {
    Op op = OfSameShape(x, output, threads);
    op.Finish(op.signature.tensors[1]);
    return op;
  });
}

extern "C" pengdnn_status pengdnn_create_shuffle(const pengdnn_tensor* x, int axis, int64_t groups,
                                                 const pengdnn_output* output, int threads,
                                                 pengdnn_op** made) {
  return Create(made, [&] {
    Op op = OfSameShape(x, output, threads);
    Require(axis >= 0 && axis < x->rank, "axis is out of range");
    Require(groups > 0 && x->dims[axis] % groups == 0, "the groups do not divide the axis");
    std::vector<Tensor> tensors = op.signature.tensors;
    if (tensors[0].IsEmpty()) return op;
    for (Tensor& tensor : tensors) tensor.MoveAxis(axis, tensor.rank() - 1);
    SortAxes(tensors, 1);
    Collapse(tensors, 1);
    const Tensor out = tensors[0];
    const int64_t members = out.dim(-1) / groups;
    if (out.IsFloatsAlong(-1) && tensors[1].IsFloatsAlong(-1) && op.signature.post_ops.empty()) {
      const Arguments arguments{{"out", out},
                                {"x", tensors[1]},
                                {"groups", Numbers({groups})},
                                {"shape", Numbers({out.dim(-2), members})}};
      op.Add("shuffle", arguments, {out.dims.begin(), out.dims.end() - 2});
      return op;
    }
    for (size_t i = 0; i < tensors.size(); ++i) {
      tensors[i].SplitAxis(out.rank() - 1, i == 1 ? groups : members);
    }
    tensors[1].Transpose();
    op.Compute({tensors}, op.signature.post_ops);
    return op;
  });
}

extern "C" pengdnn_status pengdnn_create_concat(const pengdnn_tensor* parts, int count, int axis,
                                                const pengdnn_output* output, int threads,
                                                pengdnn_op** made) {
  return Create(made, [&] {
    Require(parts && count > 0, "there are no parts");
    std::vector<Tensor> inputs;
    for (int i = 0; i < count; ++i) {
      inputs.push_back(Tensor::Checked(parts + i, i, "parts[" + std::to_string(i) + "]"));
    }
    Op op({output, inputs}, threads);
    if (!op.signature.post_ops.empty()) throw Refused("a concat takes no post-ops");
    Tensor slot = op.signature.tensors[0];
    Require(axis >= 0 && axis < slot.rank(), "axis is out of range");

    std::vector<std::vector<Tensor>> copies;
    int64_t left = slot.dims[axis];
    for (const Tensor& part : inputs) {
      Require(part.rank() == slot.rank(), "a part and the output differ in rank");
      slot.dims[axis] = part.dims[axis];
      Require(part.dims == slot.dims, "a part and the output differ in more than the axis");
      Require((left -= part.dims[axis]) >= 0, "the parts are longer than the output");
      copies.push_back({slot, part});
      slot.offset += part.dims[axis] * slot.strides[axis];
    }
    Require(left == 0, "the parts are shorter than the output");
    op.Compute(std::move(copies));
    return op;
  });
}

}  // namespace pengdnn::clib
