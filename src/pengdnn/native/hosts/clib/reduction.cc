// A reduction takes one pass for each run of neighbouring axes that it reduces.
#include <algorithm>

#include "hosts/clib/api.h"

namespace pengdnn::clib {
namespace {

// The axes that the longest pass would reduce, as x's axes in the order of memory.
std::vector<int> LongestRun(const Tensor& x, const Tensor& out) {
  std::vector<int> best, run;
  int64_t most = -1, length = 1;
  for (const int axis : x.AxesByStride(x.rank())) {
    if (x.dims[axis] == 1) continue;
    const bool runs_on = !run.empty() && x.strides[run.back()] == x.strides[axis] * x.dims[axis];
    if (out.dims[axis] != 1 || !runs_on) run.clear(), length = 1;
    if (out.dims[axis] != 1) continue;
    run.push_back(axis), length *= x.dims[axis];
    if (length > most) most = length, best = run;
  }
  return best;
}

// Both are f32, and contiguous along x's innermost axis unless the run has that.
void AddPass(Op& op, const std::string& program, const Tensor& to, const Tensor& x,
             const std::vector<int>& run) {
  std::vector<Tensor> tensors{x, to};
  int64_t length = 1;
  for (const int axis : run) length *= x.dims[axis], tensors[0].Slice(axis, 0, 1);
  SortAxes(tensors, 0);
  Collapse(tensors, 0);
  const int64_t step = x.strides[run.back()];
  for (Tensor& tensor : tensors) {
    if (step == 1) tensor.InsertAxis(tensor.rank());
    tensor.InsertAxis(tensor.rank() - 1);
  }
  tensors[0].SetAxis(-2, length, step);
  const Tensor& out = tensors[1];
  op.Add(program, {{"x", tensors[0]}, {"out", out}, {"shape", Numbers({out.dim(-3), out.dim(-1)})}},
         {out.dims.begin(), out.dims.end() - 3});
}

}  // namespace

extern "C" pengdnn_status pengdnn_create_reduction(const pengdnn_tensor* x, pengdnn_reducer reducer,
                                                   const pengdnn_output* output, int threads,
                                                   pengdnn_op** made) {
  return Create(made, [&] {
    constexpr const char* kPrograms[] = {"reduce.sum", "reduce.sum", "reduce.product", "reduce.max",
                                         "reduce.min"};
    Require(reducer >= PENGDNN_REDUCE_SUM && reducer <= PENGDNN_REDUCE_MIN,
            "the reducer is unknown");
    Op op({output, {Tensor::Checked(x, 0, "x")}}, threads);
    Signature& signature = op.signature;
    Tensor out = signature.tensors[0], rest = signature.tensors[1];
    Require(out.rank() == rest.rank(), "x and the output differ in rank");
    Tensor(out).Broadcast(rest.dims, "the output");
    if (out.IsEmpty()) return op;
    if (rest.IsEmpty()) throw Refused("x is empty");

    const int64_t count = rest.Count(0, rest.rank()) / out.Count(0, out.rank());
    if (reducer == PENGDNN_REDUCE_MEAN) {
      signature.Prepend(PENGDNN_DIV, signature.Constant(out.dims, {static_cast<float>(count)}));
    }
    if (count == 1) op.Finish(rest);
    while (rest.dims != out.dims) {
      rest = op.AsFloats(rest, rest.InnermostAxis());
      const std::vector<int> run = LongestRun(rest, out);
      const auto reduce = [&](const Tensor& to) {
        AddPass(op, kPrograms[reducer - PENGDNN_REDUCE_SUM], to, rest, run);
        rest = to;
      };
      Tensor next = rest;
      for (const int axis : run) next.Slice(axis, 0, 1);
      if (next.dims == out.dims) {
        op.Produce(next.InnermostAxis(), reduce);
      } else {
        reduce(op.Temporary(DType::kF32, next, next.InnermostAxis()));
      }
    }
    return op;
  });
}

}  // namespace pengdnn::clib
