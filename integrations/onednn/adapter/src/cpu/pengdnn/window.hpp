// The window of a convolution, a deconvolution or a pool.
#pragma once

#include "cpu/pengdnn/tensor.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {

class window_t {
 public:
  // oneDNN counts the gaps of a dilation.
  window_t(int space, dim_t groups, const dims_t strides, const dims_t gaps, const dims_t before)
      : dilations_(gaps, gaps + space) {
    for (dim_t& dilation : dilations_) ++dilation;
    in_c = {groups, strides, dilations_.data(), before};
  }
  window_t(const window_t&) = delete;

  pengdnn_window in_c;

 private:
  sizes_t dilations_;
};

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
