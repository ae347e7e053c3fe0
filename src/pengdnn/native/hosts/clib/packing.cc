#include "hosts/clib/packing.h"

#include <algorithm>
#include <numeric>

#include "hosts/clib/moves.h"

namespace pengdnn::clib {
namespace {

int64_t Count(const Tensor& tensor, int first_axis, int end_axis) {
  const auto dims = tensor.dims.begin();
  return std::accumulate(dims + first_axis, dims + end_axis, int64_t{1}, Times);
}

int64_t TapsOf(const Packing& packing) {
  const int end = packing.plain.rank() - 2;
  return Count(packing.plain, end - packing.tap_axes, end);
}

}  // namespace

int64_t Packing::Depth() const { return Times(TapsOf(*this), TapDepth()); }

int64_t Packing::MatrixElements() const {
  return Times(Depth(), RoundUp(plain.dim(-1), panel_columns));
}

int64_t Packing::Bytes() const {
  const int64_t matrices = Count(plain, 0, plain.rank() - 2 - tap_axes);
  return Times(matrices, MatrixElements()) * ItemSize(plain.dtype);
}

void Packing::Pack(const void* weights, void* packed) const {
  if (plain.IsEmpty()) return;
  Require(weights && packed, "weights or packed is NULL");
  std::memset(packed, 0, Bytes());
  const int64_t size = ItemSize(plain.dtype), taps = TapsOf(*this), depth = Depth();
  const int64_t k = plain.dim(-2), n = plain.dim(-1);
  for (int64_t slice = 0; slice < Count(plain, 0, plain.rank() - 2); ++slice) {
    int64_t source = 0;
    for (int64_t axis = plain.rank() - 2, rest = slice; axis-- > 0; rest /= plain.dims[axis]) {
      source += rest % plain.dims[axis] * plain.strides[axis];
    }
    const int64_t start =
        slice / taps * MatrixElements() + slice % taps * TapDepth() * panel_columns;
    for (int64_t column = 0; column < n; column += panel_columns) {
      for (int64_t i = 0; i < std::min(depth_group, k); ++i) {
        const int64_t from = source + i * plain.stride(-2) + column * plain.stride(-1);
        void* const places[] = {static_cast<char*>(packed) + (start + column * depth + i) * size,
                                static_cast<char*>(const_cast<void*>(weights)) + from * size};
        Movement{size,
                 CeilDiv(k - i, depth_group),
                 std::min(panel_columns, n - column),
                 panel_columns * depth_group,
                 depth_group,
                 plain.stride(-2) * depth_group,
                 plain.stride(-1)}(places);
      }
    }
  }
}

}  // namespace pengdnn::clib
