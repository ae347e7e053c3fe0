// Weights in the order in which products read them. pengdnn.h gives the layout.
#pragma once

#include "hosts/clib/tensor.h"

namespace pengdnn::clib {

class Op;

struct Packing {
  // `plain` is [matrices..., taps..., K, N].
  Packing(const Tensor& plain, int tap_axes, int64_t panel_columns, int64_t depth_group);

  // As the program for packed weights of these types wants them.
  static Packing For(const std::string& types, const Tensor& plain, int tap_axes);

  // From the plain weights, its one input, to the packed ones.
  Op Packer(int threads) const;

  Tensor plain, packed;  // The second is [matrices..., 1, elements].
  int64_t panel_columns, depth_group;
  int64_t tap_depth, depth, columns, matrices, bytes;  // With the padding.
};

}  // namespace pengdnn::clib
