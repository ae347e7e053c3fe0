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

// The weights are first padded with zeros, and so become plain matrices of whole panels.
void Packing::Pack(const void* weights, void* packed) const {
  if (plain.IsEmpty()) return;
  Require(weights && packed, "weights or packed is NULL");
  Tensor from = plain;
  from.source = 0;
  if (panel_columns == 1) from.Transpose();
  Sizes padded = from.dims;
  if (panel_columns > 1) padded.end()[-2] = tap_depth, padded.end()[-1] = columns;
  const Tensor to{kOutput, plain.dtype, from.dims, RowMajor(padded)};
  const Op copy = Op::Elementwise(Signature({to, from}), 1);
  if (panel_columns == 1) return copy.Run(&weights, packed, nullptr, nullptr);

  std::vector<char> room(bytes);
  copy.Run(&weights, room.data(), nullptr, nullptr);
  const Sizes dims{matrices, depth, columns};
  const Tensor w{0, plain.dtype, dims, RowMajor(dims)};
  const Tensor out{kOutput, plain.dtype, {matrices, depth * columns}, {depth * columns, 1}};
  const std::string name = "pack." + NameOf(plain.dtype) + "." + std::to_string(panel_columns) +
                           "x" + std::to_string(depth_group);
  const void* const inputs[] = {room.data()};
  Op(name, {{"w", w}, {"out", out}}, {matrices}, Signature({out, w}), {}, 1)
      .Run(inputs, packed, nullptr, nullptr);
}

}  // namespace pengdnn::clib
