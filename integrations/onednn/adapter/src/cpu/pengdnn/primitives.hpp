// The entries of the implementation lists. They differ only in how they describe their problem.
#pragma once

#include "common/primitive.hpp"
#include "cpu/cpu_concat_pd.hpp"
#include "cpu/cpu_convolution_pd.hpp"
#include "cpu/cpu_eltwise_pd.hpp"
#include "cpu/cpu_inner_product_pd.hpp"
#include "cpu/cpu_layer_normalization_pd.hpp"
#include "cpu/cpu_softmax_pd.hpp"
#include "cpu/matmul/cpu_matmul_pd.hpp"
#include "cpu/pengdnn/kernel.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {

#define PENGDNN_PRIMITIVE(primitive, base_pd, declare_pd)         \
  struct primitive : public primitive_t {                         \
    struct pd_t : public base_pd {                                \
      using base_pd::base_pd;                                     \
      declare_pd(kernel_t::name(), primitive);                    \
      status_t init(engine_t* engine);                            \
      kernel_t kernel;                                            \
    };                                                            \
    primitive(const pd_t* pd) : primitive_t(pd) {}                \
    status_t execute(const exec_ctx_t& ctx) const override {      \
      return static_cast<const pd_t&>(*pd()).kernel.execute(ctx); \
    }                                                             \
  }

using matmul::cpu_matmul_pd_t;

// In products.cpp.
PENGDNN_PRIMITIVE(matmul_t, cpu_matmul_pd_t, DECLARE_COMMON_PD_T);
PENGDNN_PRIMITIVE(inner_product_t, cpu_inner_product_fwd_pd_t, DECLARE_COMMON_PD_T);
PENGDNN_PRIMITIVE(convolution_t, cpu_convolution_fwd_pd_t, DECLARE_COMMON_PD_T);

// In passes.cpp.
PENGDNN_PRIMITIVE(eltwise_t, cpu_eltwise_fwd_pd_t, DECLARE_COMMON_PD_T);
PENGDNN_PRIMITIVE(softmax_t, cpu_softmax_fwd_pd_t, DECLARE_COMMON_PD_T);
PENGDNN_PRIMITIVE(layer_normalization_t, cpu_layer_normalization_fwd_pd_t, DECLARE_COMMON_PD_T);
PENGDNN_PRIMITIVE(concat_t, cpu_concat_pd_t, DECLARE_CONCAT_PD_T);

#undef PENGDNN_PRIMITIVE

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
