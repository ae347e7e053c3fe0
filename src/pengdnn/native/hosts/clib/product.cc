#include "hosts/clib/product.h"

#include "hosts/clib/catalogue.h"

namespace pengdnn::clib {

Product::Product(Op& op, int axis)
    : tensors(op.signature.tensors),
      types(NameOf(tensors[kX].dtype) + "." + NameOf(tensors[kW].dtype)),
      op_(op) {
  Signature& signature = op.signature;
  // An s32 output with no post-ops gets the sums as they are, and not through a float.
  const bool has_bytes = tensors[kW].dtype == DType::kI8;
  if (has_bytes && tensors[kOut].dtype == DType::kI32 && signature.post_ops.empty()) {
    result_ = DType::kI32;
  }
  if (has_bytes) {
    arguments["keeps_sums"] = signature.Number(result_ == DType::kI32);
    for (const char* name : {"first_factor", "second_factor"}) {
      const Tensor factor = signature.Take(PENGDNN_MUL, -1);
      arguments[name] = {factor.source, factor.dtype, {1, 1}, {0, 0}, factor.offset};
    }
  }
  tensors.push_back(has_bytes ? signature.Take(PENGDNN_MUL, axis) : tensors[kOut]);
  tensors.push_back(signature.Take(PENGDNN_ADD, axis));
  arguments["floor"] = signature.TakeFloor();
}

void Product::AddPass(const std::string& program, int stacked) const {
  const Tensor &out = tensors[kOut], &x = tensors[kX];
  Arguments all = arguments;
  // A form cannot take a tensor whose rows are unevenly spaced.
  const auto add_as_matrix = [&](const char* name, Tensor tensor) {
    if (tensor.MergeAxes(stacked, tensor.rank() - 1)) all[name] = tensor;
  };
  add_as_matrix("out", out);
  add_as_matrix("scales", tensors.end()[-2]);
  add_as_matrix("shifts", tensors.end()[-1]);
  all["x"] = x, all["w"] = tensors[kW];
  all["shape"] = Numbers({out.Count(stacked, out.rank() - 1), out.dim(-1)});
  if (const auto& packing = op_.packing) {
    all["packing"] = Numbers({packing->panel_columns, packing->depth_group});
  }

  Jobs jobs;
  std::vector<Tensor> finishing = tensors;
  finishing[kX] = finishing[kW] = TileLike(out, result_);
  jobs.Add(std::move(finishing), kX, op_.signature.post_ops);
  jobs.Add({TileLike(x, x.dtype), x}, 1);
  op_.Add(program, std::move(all), {out.dims.begin(), out.dims.begin() + stacked}, std::move(jobs));
}

}  // namespace pengdnn::clib
