// Softmax and the norms, which keep the shape of x and work along one of its axes.
#include "hosts/clib/api.h"

namespace pengdnn::clib {
namespace {

// The signature's tensors, and then `more`, which have the output's shape too.
std::vector<Tensor> WithMore(const Op& op, const Arguments& more) {
  std::vector<Tensor> tensors = op.signature.tensors;
  std::fill_n(tensors.begin() + 1, op.signature.inputs, tensors[1]);
  for (const auto& [name, tensor] : more) tensors.push_back(tensor);
  return tensors;
}

// Makes matrices whose rows are the lines along an axis, and gives what to add to the program's
// name. With `may_turn`, it is the columns where those are contiguous.
std::string AsLines(std::vector<Tensor>& tensors, int axis, bool may_turn) {
  for (Tensor& tensor : tensors) tensor.MoveAxis(axis, tensor.rank() - 1);
  SortAxes(tensors, 1);
  Collapse(tensors, 1);
  if (!may_turn || tensors[0].stride(-2) != 1 || tensors[0].dim(-1) <= 1) return "";
  for (Tensor& tensor : tensors) tensor.Transpose();
  return ".down";
}

// For tensors that `WithMore` gave, once they are stacks of matrices.
void AddOnMatrices(Op& op, const std::string& program, std::vector<Tensor> tensors,
                   const Arguments& more, Arguments arguments) {
  size_t next = tensors.size() - more.size();
  for (const auto& [name, tensor] : more) arguments[name] = tensors[next++];
  const Tensor out = arguments["out"] = tensors[0], x = arguments["x"] = tensors[1];
  arguments["shape"] = Numbers({out.dim(-2), out.dim(-1)});

  Jobs jobs;
  tensors[1] = TileLike(out, DType::kF32);
  jobs.Add(tensors, 1, op.signature.post_ops);
  jobs.Add({tensors[1], x}, 1);
  op.Add(program, std::move(arguments), {out.dims.begin(), out.dims.end() - 2}, std::move(jobs));
}

pengdnn_status CreateSoftmax(const std::string& program, const pengdnn_tensor* x, int axis,
                             const pengdnn_output* output, int threads, pengdnn_op** made) {
  return Create(made, [&] {
    Op op = OfSameShape(x, output, threads);
    Require(axis >= 0 && axis < x->rank, "axis is out of range");
    std::vector<Tensor> tensors = op.signature.tensors;
    const std::string way = AsLines(tensors, axis, true);
    AddOnMatrices(op, program + way, tensors, {}, {});
    return op;
  });
}

pengdnn_status CreateNorm(bool is_centred, const pengdnn_tensor* x, float epsilon,
                          const pengdnn_output* output, int threads, pengdnn_op** made) {
  return Create(made, [&] {
    Op op = OfSameShape(x, output, threads);
    Require(x->rank > 0, "x has no axis");
    Require(epsilon >= 0, "epsilon is negative or NaN");
    const int axis = x->rank - 1;
    Arguments rows{{"scales", op.signature.Take(PENGDNN_MUL, axis)}};
    if (is_centred) rows["shifts"] = op.signature.Take(PENGDNN_ADD, axis);
    std::vector<Tensor> tensors = WithMore(op, rows);
    AsLines(tensors, axis, false);
    AddOnMatrices(op, is_centred ? "layer_norm" : "rms_norm", tensors, rows,
                  {{"epsilon", op.signature.Number(epsilon)}});
    return op;
  });
}

}  // namespace

extern "C" pengdnn_status pengdnn_create_softmax(const pengdnn_tensor* x, int axis,
                                                 const pengdnn_output* output, int threads,
                                                 pengdnn_op** made) {
  return CreateSoftmax("softmax", x, axis, output, threads, made);
}

extern "C" pengdnn_status pengdnn_create_log_softmax(const pengdnn_tensor* x, int axis,
                                                     const pengdnn_output* output, int threads,
                                                     pengdnn_op** made) {
  return CreateSoftmax("log_softmax", x, axis, output, threads, made);
}

extern "C" pengdnn_status pengdnn_create_layer_norm(const pengdnn_tensor* x, float epsilon,
                                                    const pengdnn_output* output, int threads,
                                                    pengdnn_op** made) {
  return CreateNorm(true, x, epsilon, output, threads, made);
}

extern "C" pengdnn_status pengdnn_create_rms_norm(const pengdnn_tensor* x, float epsilon,
                                                  const pengdnn_output* output, int threads,
                                                  pengdnn_op** made) {
  return CreateNorm(false, x, epsilon, output, threads, made);
}

extern "C" pengdnn_status pengdnn_create_batch_norm(const pengdnn_tensor* x,
                                                    const pengdnn_tensor* mean,
                                                    const pengdnn_tensor* variance, int axis,
                                                    float epsilon, const pengdnn_output* output,
                                                    int threads, pengdnn_op** made) {
  return Create(made, [&] {
    Op op({output,
           {Tensor::Checked(x, 0, "x"), Tensor::Checked(mean, 1, "mean"),
            Tensor::Checked(variance, 2, "variance")}},
          threads);
    Signature& signature = op.signature;
    const Sizes dims = signature.tensors[0].dims;
    Require(signature.tensors[1].dims == dims, "x and the output differ in shape");
    Require(axis >= 0 && axis < x->rank, "axis is out of range");
    Require(epsilon >= 0, "epsilon is negative or NaN");
    const auto spread = [&](Tensor vector) {
      Require(vector.dims == Sizes{dims[axis]}, "a statistic does not have the size of the axis");
      vector = op.AsFloats(vector, 0);
      while (vector.rank() < x->rank - axis) vector.InsertAxis(1);
      vector.Broadcast(dims, "a statistic");
      return vector;
    };
    const Arguments vectors{{"mean", spread(signature.tensors[2])},
                            {"variance", spread(signature.tensors[3])},
                            {"scales", signature.Take(PENGDNN_MUL, axis)},
                            {"shifts", signature.Take(PENGDNN_ADD, axis)}};
    const Arguments numbers{{"floor", signature.TakeFloor()},
                            {"epsilon", signature.Number(epsilon)}};
    std::vector<Tensor> tensors = WithMore(op, vectors);
    SortAxes(tensors, 0);
    Collapse(tensors, 0);
    AddOnMatrices(op, "batch_norm", tensors, vectors, numbers);
    return op;
  });
}

extern "C" pengdnn_status pengdnn_create_lrn(const pengdnn_tensor* x, int axis, int64_t radius,
                                             float alpha, float beta, float bias,
                                             const pengdnn_output* output, int threads,
                                             pengdnn_op** made) {
  return Create(made, [&] {
    Op op = OfSameShape(x, output, threads);
    Require(axis >= 0 && axis < x->rank, "axis is out of range");
    Require(radius >= 0, "the radius is negative");
    const int innermost = op.signature.tensors[1].InnermostAxis();
    const Tensor source = op.AsFloats(op.signature.tensors[1], innermost);
    op.Produce(innermost, [&](const Tensor& result) {
      std::vector<Tensor> tensors{result, source};
      const std::string way = AsLines(tensors, axis, true);
      const Tensor& out = tensors[0];
      op.Add("lrn" + way,
             {{"out", out},
              {"x", tensors[1]},
              {"shape", Numbers({out.dim(-2), out.dim(-1)})},
              {"radius", Numbers({std::min(radius, x->dims[axis])})},
              {"has_usual_beta", Numbers({beta == 0.75f})},
              {"alpha", op.signature.Number(alpha)},
              {"beta", op.signature.Number(beta)},
              {"bias", op.signature.Number(bias)}},
             {out.dims.begin(), out.dims.end() - 2});
    });
    return op;
  });
}

}  // namespace pengdnn::clib
