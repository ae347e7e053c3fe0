// The entries of the implementation lists. They differ only in how they describe their problem.
#pragma once

#include <memory>

#include "common/dnnl_thread.hpp"
#include "common/primitive.hpp"
#include "common/rnn_pd.hpp"
#include "cpu/cpu_batch_normalization_pd.hpp"
#include "cpu/cpu_binary_pd.hpp"
#include "cpu/cpu_concat_pd.hpp"
#include "cpu/cpu_convolution_pd.hpp"
#include "cpu/cpu_deconvolution_pd.hpp"
#include "cpu/cpu_eltwise_pd.hpp"
#include "cpu/cpu_inner_product_pd.hpp"
#include "cpu/cpu_layer_normalization_pd.hpp"
#include "cpu/cpu_lrn_pd.hpp"
#include "cpu/cpu_pooling_pd.hpp"
#include "cpu/cpu_prelu_pd.hpp"
#include "cpu/cpu_reduction_pd.hpp"
#include "cpu/cpu_resampling_pd.hpp"
#include "cpu/cpu_shuffle_pd.hpp"
#include "cpu/cpu_softmax_pd.hpp"
#include "cpu/cpu_sum_pd.hpp"
#include "cpu/matmul/cpu_matmul_pd.hpp"
#include "cpu/reorder/cpu_reorder_pd.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {

class problem_t;

// What a descriptor and its copies share.
struct executable_t {
  virtual ~executable_t() = default;
  virtual status_t execute(const exec_ctx_t& ctx) const = 0;
};

// "pengdnn:" and the target.
const char* implementation_name();

#define PENGDNN_DECLARE_REORDER_PD_T(name, primitive)                                          \
  DECLARE_COMMON_PD_T(name, primitive);                                                        \
  static status_t create(reorder_pd_t** pd, engine_t* engine, const primitive_attr_t* attr,    \
                         engine_t* src_engine, const memory_desc_t* src, engine_t* dst_engine, \
                         const memory_desc_t* dst)

using matmul::cpu_matmul_pd_t;

// clang-format off
#define PENGDNN_PRIMITIVES(X)                                                       \
  /* products.cpp */                                                                \
  X(matmul_t, cpu_matmul_pd_t, DECLARE_COMMON_PD_T)                                 \
  X(inner_product_t, cpu_inner_product_fwd_pd_t, DECLARE_COMMON_PD_T)               \
  /* convolutions.cpp */                                                            \
  X(convolution_t, cpu_convolution_fwd_pd_t, DECLARE_COMMON_PD_T)                   \
  X(deconvolution_t, cpu_deconvolution_fwd_pd_t, DECLARE_COMMON_PD_T)               \
  /* elementwise.cpp */                                                             \
  X(eltwise_t, cpu_eltwise_fwd_pd_t, DECLARE_COMMON_PD_T)                           \
  X(binary_t, cpu_binary_pd_t, DECLARE_COMMON_PD_T)                                 \
  X(prelu_t, cpu_prelu_fwd_pd_t, DECLARE_COMMON_PD_T)                               \
  X(sum_t, cpu_sum_pd_t, DECLARE_SUM_PD_T)                                          \
  X(reorder_t, cpu_reorder_pd_t, PENGDNN_DECLARE_REORDER_PD_T)                      \
  X(concat_t, cpu_concat_pd_t, DECLARE_CONCAT_PD_T)                                 \
  X(shuffle_t, cpu_shuffle_pd_t, DECLARE_COMMON_PD_T)                               \
  /* reductions.cpp */                                                              \
  X(reduction_t, cpu_reduction_pd_t, DECLARE_COMMON_PD_T)                           \
  X(softmax_t, cpu_softmax_fwd_pd_t, DECLARE_COMMON_PD_T)                           \
  X(layer_normalization_t, cpu_layer_normalization_fwd_pd_t, DECLARE_COMMON_PD_T)   \
  X(batch_normalization_t, cpu_batch_normalization_fwd_pd_t, DECLARE_COMMON_PD_T)   \
  /* images.cpp  */                                                                 \
  X(pooling_t, cpu_pooling_fwd_pd_t, DECLARE_COMMON_PD_T)                           \
  X(resampling_t, cpu_resampling_fwd_pd_t, DECLARE_COMMON_PD_T)                     \
  X(lrn_t, cpu_lrn_fwd_pd_t, DECLARE_COMMON_PD_T)                                   \
  /* recurrence.cpp */                                                              \
  X(rnn_t, rnn_fwd_pd_t, DECLARE_COMMON_PD_T)
// clang-format on

// The destructor is defined with `init`, so that the virtual functions are compiled there alone.
#define PENGDNN_DECLARE(primitive, base_pd, declare_pd)                \
  struct primitive : public primitive_t {                              \
    struct pd_t : public base_pd {                                     \
      using base_pd::base_pd;                                          \
      pd_t(const pd_t&) = default;                                     \
      ~pd_t() override;                                                \
      declare_pd(implementation_name(), primitive);                    \
      status_t init(engine_t* engine);                                 \
      void describe(problem_t& problem);                               \
      std::shared_ptr<const executable_t> executable;                  \
    };                                                                 \
    primitive(const pd_t* pd) : primitive_t(pd) {}                     \
    status_t execute(const exec_ctx_t& ctx) const override {           \
      return static_cast<const pd_t&>(*pd()).executable->execute(ctx); \
    }                                                                  \
  };
PENGDNN_PRIMITIVES(PENGDNN_DECLARE)
#undef PENGDNN_DECLARE

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
