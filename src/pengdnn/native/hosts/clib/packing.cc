#include "hosts/clib/packing.h"

#include "hosts/clib/catalogue.h"
#include "hosts/clib/op.h"

namespace pengdnn::clib {

Packing::Packing(const Tensor& plain, int tap_axes, int64_t panel_columns, int64_t depth_group)
    : plain(plain), packed(plain), panel_columns(panel_columns), depth_group(depth_group) {
  const int stacked = plain.rank() - 2 - tap_axes;
  tap_depth = RoundUp(plain.dim(-2), depth_group), columns = RoundUp(plain.dim(-1), panel_columns);
  depth = Times(plain.Count(stacked, plain.rank() - 2), tap_depth);
  matrices = plain.Count(0, stacked);
  bytes = Times(matrices, Times(depth, columns)) * ItemSize(plain.dtype);
  packed.dims.resize(stacked);
  packed.dims.insert(packed.dims.end(), {1, depth * columns});
  packed.strides = RowMajor(packed.dims);
  for (int axis = 0; axis < packed.rank(); ++axis) packed.strides[axis] *= packed.dims[axis] > 1;
}

// Such a program says so in its last argument.
Packing Packing::For(const std::string& types, const Tensor& plain, int tap_axes) {
  const auto& sizes = ProgramNamed("packed." + types).arguments.back().dims;
  return {plain, tap_axes, sizes[0].word, sizes[1].word};
}

// The weights are first padded with zeros, and so become plain matrices of whole panels.
Op Packing::Packer(int threads) const {
  Tensor from = plain;
  from.source = 0;
  const Tensor out{kOutput, plain.dtype, {matrices, depth * columns}, {depth * columns, 1}};
  Op op(Signature({out, from}), threads);
  if (panel_columns == 1) {
    from.Transpose();
    op.Copy({kOutput, plain.dtype, from.dims, RowMajor(from.dims)}, from);
    return op;
  }

  const Sizes dims{matrices, depth, columns};
  const Tensor w = op.Temporary(plain.dtype, {kOutput, plain.dtype, dims, RowMajor(dims)}, -1);
  Sizes padded = from.dims;
  padded.end()[-2] = tap_depth, padded.end()[-1] = columns;
  if (padded != from.dims) op.Copy(w, op.signature.Constant(dims, {0}));
  op.Copy({w.source, w.dtype, from.dims, RowMajor(padded), w.offset}, from);
  const std::string name = "pack." + NameOf(plain.dtype) + "." + std::to_string(panel_columns) +
                           "x" + std::to_string(depth_group);
  op.Add(name, {{"w", w}, {"out", out}}, {matrices});
  return op;
}

}  // namespace pengdnn::clib
