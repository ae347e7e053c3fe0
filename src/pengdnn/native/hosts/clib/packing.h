// Weights in the order in which products read them. pengdnn.h gives the layout.
#pragma once

#include "hosts/clib/tensor.h"

namespace pengdnn::clib {

struct Packing {
  Tensor plain;  // [matrices..., taps..., K, N]
  int tap_axes;
  int64_t panel_columns, depth_group;

  int64_t TapDepth() const { return RoundUp(plain.dim(-2), depth_group); }
  // Of all taps together, with padding.
  int64_t Depth() const;
  int64_t MatrixElements() const;
  int64_t Bytes() const;

  void Pack(const void* weights, void* packed) const;
};

}  // namespace pengdnn::clib
