// The operations that read each element of their input about once.
#include "hosts/clib/api.h"

namespace pengdnn::clib {
namespace {

Signature SameShape(const pengdnn_tensor* x, const pengdnn_output* output) {
  Signature signature(output, {Tensor::Checked(x, 0, "x")});
  Require(signature.tensors[0].dims == signature.tensors[1].dims,
          "x and the output differ in shape");
  return signature;
}

// `rows` are more tensors of the output's shape, which the program takes by these names.
Op AlongLines(std::string program, Signature signature, int axis, Arguments arguments,
              const Arguments& rows, int threads) {
  std::vector<Tensor> tensors = signature.tensors;
  for (const auto& [name, row] : rows) tensors.push_back(row);
  for (Tensor& tensor : tensors) tensor.MoveAxis(axis, tensor.rank() - 1);
  SortAxes(tensors, 1);
  Collapse(tensors, 1);
  if (program == "softmax" && tensors[0].stride(-2) == 1 && tensors[0].dim(-1) > 1) {
    program += ".down";
    for (Tensor& tensor : tensors) tensor.Transpose();
  }
  size_t next = signature.tensors.size();
  for (const auto& [name, row] : rows) arguments[name] = tensors[next++];
  const Tensor out = arguments["out"] = tensors[0], x = arguments["x"] = tensors[1];
  arguments["shape"] = Numbers({out.dim(-2), out.dim(-1)});

  Jobs jobs;
  tensors[1] = TileLike(out, DType::kF32);
  jobs.Add(tensors, 1, signature.post_ops);
  jobs.Add({tensors[1], x}, 1);
  const Sizes stack(out.dims.begin(), out.dims.end() - 2);
  return Op(program, std::move(arguments), stack, std::move(signature), std::move(jobs), threads);
}

}  // namespace

extern "C" pengdnn_status pengdnn_create_elementwise(const pengdnn_tensor* x,
                                                     const pengdnn_output* output, int threads,
                                                     pengdnn_op** op) {
  return Create(op, [&] { return Op::Elementwise(SameShape(x, output), threads); });
}

extern "C" pengdnn_status pengdnn_create_softmax(const pengdnn_tensor* x, int axis,
                                                 const pengdnn_output* output, int threads,
                                                 pengdnn_op** op) {
  return Create(op, [&] {
    Signature signature = SameShape(x, output);
    Require(axis >= 0 && axis < x->rank, "axis is out of range");
    return AlongLines("softmax", std::move(signature), axis, {}, {}, threads);
  });
}

extern "C" pengdnn_status pengdnn_create_layer_norm(const pengdnn_tensor* x, float epsilon,
                                                    const pengdnn_output* output, int threads,
                                                    pengdnn_op** op) {
  return Create(op, [&] {
    Signature signature = SameShape(x, output);
    Require(x->rank > 0, "x has no axis");
    Require(epsilon >= 0, "epsilon is negative or NaN");
    const int axis = x->rank - 1;
    const Arguments rows{{"scales", signature.Take(PENGDNN_MUL, axis)},
                         {"shifts", signature.Take(PENGDNN_ADD, axis)}};
    const Arguments numbers{{"epsilon", signature.Number(epsilon)}};
    return AlongLines("layer_norm", std::move(signature), axis, numbers, rows, threads);
  });
}

extern "C" pengdnn_status pengdnn_create_concat(const pengdnn_tensor* parts, int count, int axis,
                                                const pengdnn_output* output, int threads,
                                                pengdnn_op** op) {
  return Create(op, [&] {
    Require(parts && count > 0, "there are no parts");
    std::vector<Tensor> inputs;
    for (int i = 0; i < count; ++i) {
      inputs.push_back(Tensor::Checked(parts + i, i, "parts[" + std::to_string(i) + "]"));
    }
    Signature signature(output, inputs);
    if (!signature.post_ops.empty()) throw Refused("a concat takes no post-ops");
    Tensor slot = signature.tensors[0];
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
    return Op::Elementwise(std::move(signature), threads, std::move(copies));
  });
}

}  // namespace pengdnn::clib
