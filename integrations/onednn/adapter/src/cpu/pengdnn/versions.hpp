// All that differs between oneDNN 3.4, 3.7 and 3.12. Descriptors' constructors do too, so the
// adapter only inherits them.
#pragma once

#include "common/primitive_attr.hpp"
#include "oneapi/dnnl/dnnl_version.h"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {

using skip_t = primitive_attr_t::skip_mask_t;

#if DNNL_VERSION_MINOR >= 12
constexpr skip_t scales_attribute = skip_t::scales, zero_points_attribute = skip_t::zero_points;
constexpr unsigned rms_flag = normalization_flags::rms_norm;
// Whether `parallel` returns before an asynchronous threadpool has done the work.
constexpr bool parallel_may_not_wait = true;

inline int scale_mask(const primitive_attr_t& attr, int arg) { return attr.scales_.get_mask(arg); }
inline int zero_point_mask(const primitive_attr_t& attr, int arg) {
  return attr.zero_points_.get_mask(arg);
}
inline const memory_desc_t* condition_of(const post_ops_t::entry_t& entry) {
  return entry.is_binary_with_ternary_op() ? &entry.binary.src2_desc : nullptr;
}
#else
constexpr skip_t scales_attribute = skip_t::scales_runtime;
constexpr skip_t zero_points_attribute = skip_t::zero_points_runtime;
constexpr unsigned rms_flag = 0;
constexpr bool parallel_may_not_wait = false;

inline int scale_mask(const primitive_attr_t& attr, int arg) { return attr.scales_.get(arg).mask_; }
inline int zero_point_mask(const primitive_attr_t& attr, int arg) {
  return attr.zero_points_.get(arg);
}
inline const memory_desc_t* condition_of(const post_ops_t::entry_t&) { return nullptr; }
#endif

#if DNNL_VERSION_MINOR >= 7
inline bool is_select(alg_kind_t algorithm) { return algorithm == alg_kind::binary_select; }
inline bool has_dropout(const primitive_attr_t& attr) {
  return !attr.dropout_.has_default_values();
}
#else
inline bool is_select(alg_kind_t) { return false; }
inline bool has_dropout(const primitive_attr_t&) { return false; }
#endif

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
