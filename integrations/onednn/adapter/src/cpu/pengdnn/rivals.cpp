#include "cpu/pengdnn/rivals.hpp"

#include "common/primitive_desc_iterator.hpp"

#if DNNL_X64
#include "cpu/x64/cpu_isa_traits.hpp"
#endif

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {
namespace {

bool is_tuned(const std::string& name) {
  const auto has = [&](const char* word) { return name.find(word) != std::string::npos; };
  // Elsewhere than on x64, the GEMM that is named so is plain C++.
  return has("acl") || has("brg") || has("brdgmm") || (has("jit") && (DNNL_X64 || !has("gemm:")));
}

// It asks oneDNN's own list, which differs with the version, the CPU and the build's options.
bool has_tuned_rival(const problem_t& problem) {
  const primitive_desc_t& pd = problem.pd;
  if (utils::one_of(pd.kind(), primitive_kind::reorder, primitive_kind::sum)) return DNNL_X64;
  primitive_desc_iterator_t others(problem.engine, pd.op_desc(), pd.attr(), nullptr, /* ours */ 0);
  return others.is_initialized() && ++others != others.end() && is_tuned((*others)->name());
}

}  // namespace

void leave_to_faster(problem_t& problem, bool is_slow) {
  if (!is_slow || !problem.is_ours() || !problem.engine) return;
  problem.require(!has_tuned_rival(problem), "a later implementation is faster");
}

bool is_narrow(const primitive_desc_t& pd) {
  return !utils::everyone_is(data_type::f32, pd.src_md()->data_type, pd.dst_md()->data_type);
}

// Weights that are in a blocked layout already may be in ours, which no later kernel reads well.
bool is_slow_product(const primitive_desc_t& pd, dim_t rows) {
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
#else
  UNUSED(rows);
  return may_use_bf16 && platform::has_data_type_support(data_type::bf16);
#endif
}

// Few filters do not pay for copying the patches, which x64's kernels avoid, and very few leave a
// tile's lanes idle.
bool is_slow_convolution(const convolution_pd_t& pd) {
  const dim_t least_filters = pd.KD() * pd.KH() * pd.KW() == 1 ? 16 : DNNL_X64 ? 128 : 32;
  return pd.OC() < least_filters * pd.G() ||
         is_slow_product(pd, pd.MB() * pd.OD() * pd.OH() * pd.OW());
}

bool is_slow_deconvolution(const deconvolution_pd_t& pd) {
  return pd.src_md()->data_type != data_type::f32;
}

// x64's kernel takes a shorter way to erf.
bool is_slow_eltwise(const eltwise_pd_t& pd) {
  return is_narrow(pd) || (DNNL_X64 && pd.desc()->alg_kind == alg_kind::eltwise_gelu_erf);
}

bool is_slow_binary(const binary_pd_t& pd) { return is_narrow(pd); }
bool is_slow_sum(const sum_pd_t& pd) { return is_narrow(pd); }
bool is_slow_reorder(const reorder_pd_t& pd) { return false; }

// We work on several short rows at once, and one alone takes as long as four.
bool is_slow_softmax(const softmax_pd_t& pd) {
  return DNNL_X64 && pd.outer_size() * pd.inner_size() == 1 && pd.axis_size() < 512;
}

bool is_slow_on_images(const primitive_desc_t& pd) { return is_narrow(pd); }
bool is_slow_recurrence(const rnn_pd_t& pd) { return is_narrow(pd); }

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
