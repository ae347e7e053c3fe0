// The classes of problem on which oneDNN's own kernels are clearly faster. `make bench-onednn`
// measures those that AVX2 has. The others follow from the instructions' rates.
#pragma once

#include "common/convolution_pd.hpp"
#include "common/eltwise_pd.hpp"
#include "common/softmax_pd.hpp"
#include "cpu/platform.hpp"

#if DNNL_X64
#include "cpu/x64/cpu_isa_traits.hpp"
#elif DNNL_AARCH64
#include "cpu/aarch64/cpu_isa_traits.hpp"
#endif

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {

constexpr const char* slower = "a later implementation is faster";

// Whether oneDNN has tuned kernels for this CPU. If not, what comes next is plain C++, or nothing.
inline bool has_kernels_for(data_type_t type) {
#if DNNL_X64
  return platform::has_data_type_support(type);
#elif DNNL_AARCH64 && defined(DNNL_AARCH64_USE_ACL)
  return utils::one_of(type, data_type::f32, data_type::f16) &&
         platform::has_data_type_support(type);
#elif DNNL_AARCH64
  if (type == data_type::f32) return aarch64::mayiuse(aarch64::sve_256);
  return utils::one_of(type, data_type::s8, data_type::u8) && aarch64::mayiuse(aarch64::sve_512);
#else
  UNUSED(type);
  return false;
#endif
}

// Weights that are in a blocked layout already may be in ours, which no later kernel reads well.
inline bool has_faster_product(const primitive_desc_t& pd, dim_t rows) {
  const memory_desc_wrapper weights(pd.weights_md());
  if (weights.is_blocking_desc() && !weights.is_plain()) return false;
  const data_type_t type = weights.data_type();
  dnnl_fpmath_mode_t mode = fpmath_mode::strict;
  dnnl_primitive_attr_get_fpmath_mode(pd.attr(), &mode);
  const bool may_use_bf16 =
      type == data_type::f32 && utils::one_of(mode, fpmath_mode::bf16, fpmath_mode::any);
#if DNNL_X64
  using namespace x64;
  if (type == data_type::bf16) return mayiuse(avx512_core_bf16);
  if (type == data_type::f16) return mayiuse(avx512_core_amx_fp16);
  if (mayiuse(avx512_core_amx)) return type == data_type::s8 || may_use_bf16;
  // Without VNNI, oneDNN uses an instruction that is twice as wide as ours but can saturate.
  return type == data_type::s8 && rows > 16 && !mayiuse(avx2_vnni) && !mayiuse(avx512_core_vnni);
#elif defined(DNNL_AARCH64_USE_ACL)
  UNUSED(rows);
  return may_use_bf16 && platform::has_data_type_support(data_type::bf16);
#else
  UNUSED(rows), UNUSED(may_use_bf16);
  return false;
#endif
}

// Few filters do not pay for copying the patches, which x64's kernels avoid, and very few leave a
// tile's lanes idle.
inline bool has_faster_convolution(const convolution_pd_t& pd) {
  const dim_t least_filters = pd.KD() * pd.KH() * pd.KW() == 1 ? 16 : DNNL_X64 ? 128 : 32;
  return (pd.OC() < least_filters * pd.G() && has_kernels_for(pd.src_md()->data_type)) ||
         has_faster_product(pd, pd.MB() * pd.OD() * pd.OH() * pd.OW());
}

// A JIT kernel converts other types in the same pass, and x64's takes a shorter way to erf.
inline bool has_faster_eltwise(const eltwise_pd_t& pd) {
  const data_type_t type = pd.src_md()->data_type;
  if (type != data_type::f32) return has_kernels_for(type);
  return DNNL_X64 && pd.desc()->alg_kind == alg_kind::eltwise_gelu_erf;
}

// We work on several short rows at once, and one alone takes as long as four.
inline bool has_faster_softmax(const softmax_pd_t& pd) {
  return DNNL_X64 && pd.outer_size() * pd.inner_size() == 1 && pd.axis_size() < 512 &&
         has_kernels_for(pd.src_md()->data_type) && has_kernels_for(pd.dst_md()->data_type);
}

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
