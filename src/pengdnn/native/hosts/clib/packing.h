// Weights in the order in which products read them. pengdnn.h gives the layout.
#pragma once

#include "hosts/clib/tensor.h"

namespace pengdnn::clib {

struct Packing {
  // `plain` is [matrices..., taps..., K, N].
  Packing(const Tensor& plain, int tap_axes, int64_t panel_columns, int64_t depth_group);

  void Pack(const void* weights, void* packed) const;

  Tensor plain, packed;  // The second is [matrices..., 1, elements].
  int64_t panel_columns, depth_group;
  int64_t tap_depth, depth, columns, matrices, bytes;  // With the padding.
};

}  // namespace pengdnn::clib
