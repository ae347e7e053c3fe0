// The uses of oneDNN's internals that change between its versions: attributes and logging.
// Descriptors' constructors change too, so the adapter only inherits them.
#pragma once

#include "common/primitive_attr.hpp"
#include "common/verbose.hpp"

// Shown by ONEDNN_VERBOSE=dispatch, and by ONEDNN_VERBOSE=error.
#define PENGDNN_LOG_REFUSAL(info, reason) \
  VINFO(primitive, create, dispatch, pengdnn, "%s,%s", info, reason)
#define PENGDNN_LOG_ERROR(reason) VERROR(primitive, pengdnn, "%s", reason)

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {

// Attributes that a later version adds are refused without being named here.
inline bool has_only_scales_and_post_ops(const primitive_attr_t& attr, data_type_t dst_type) {
  using skip = primitive_attr_t::skip_mask_t;
  return attr.has_default_values(skip::scales_runtime | skip::post_ops, dst_type);
}

inline bool has_scale(const primitive_attr_t& attr, int arg) {
  return !attr.scales_.get(arg).has_default_values();
}

inline int scale_mask(const primitive_attr_t& attr, int arg) { return attr.scales_.get(arg).mask_; }

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
