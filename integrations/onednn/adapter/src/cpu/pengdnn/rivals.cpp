#include "cpu/pengdnn/rivals.hpp"

#include "common/primitive_desc_iface.hpp"
#include "common/primitive_desc_iterator.hpp"

#if DNNL_X64
#include "cpu/x64/cpu_isa_traits.hpp"
#endif

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {
namespace {

thread_local bool is_asking = false;

// It asks oneDNN's own list, which differs with the version, the CPU and the build's options.
std::string next_implementation(const problem_t& problem) {
  const primitive_desc_t& pd = problem.pd;
  if (!utils::one_of(pd.kind(), primitive_kind::reorder, primitive_kind::sum)) {
    primitive_desc_iterator_t others(problem.engine, pd.op_desc(), pd.attr(), nullptr,
                                     /* ours */ 0);
    return others.is_initialized() && ++others != others.end() ? (*others)->name() : "";
  }
  std::vector<const memory_desc_t*> sources;
  for (int i = 0; i < pd.n_inputs(); ++i) sources.push_back(pd.src_md(i));
  dnnl_primitive_desc_t other = nullptr;
  is_asking = true;
  if (pd.kind() == primitive_kind::sum) {
    const float* scales = static_cast<const sum_pd_t&>(pd).scales();
    dnnl_sum_primitive_desc_create(&other, problem.engine, pd.dst_md(), pd.n_inputs(), scales,
                                   sources.data(), pd.attr());
  } else {
    dnnl_reorder_primitive_desc_create(&other, sources[0], problem.engine, pd.dst_md(),
                                       problem.engine, pd.attr());
  }
  is_asking = false;
  const std::string name = other ? other->impl()->name() : "";
  dnnl_primitive_desc_destroy(other);
  return name;
}

bool has_tuned_rival(const problem_t& problem) {
  const std::string name = next_implementation(problem);
  const auto has = [&](const char* word) { return name.find(word) != std::string::npos; };
  if (has("acl") || has("brg") || has("brdgmm")) return true;
  if (!has("gemm")) return has("jit");
  // Elsewhere than on x64 this GEMM is plain C++, whatever its name, and a convolution's is slow.
  return DNNL_X64 &&
         utils::one_of(problem.pd.kind(), primitive_kind::matmul, primitive_kind::inner_product);
}

}  // namespace

bool is_asking_for_a_rival() { return is_asking; }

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

// Few filters leave a tile's lanes idle, and few channels make x64's larger blocks count.
bool is_slow_convolution(const convolution_pd_t& pd) {
  const dim_t channels = pd.IC() / pd.G(), filters = pd.OC() / pd.G();
  const bool has_zero_points = !pd.attr()->zero_points_.has_default_values();
  if (channels == 1 && filters == 1) return is_narrow(pd) || pd.attr()->post_ops_.len() > 1;
  const bool is_pointwise = pd.KD() * pd.KH() * pd.KW() == 1;
  return filters < (is_pointwise ? 16 : 32) || (DNNL_X64 && channels >= 16 && channels < 128) ||
         has_zero_points || is_slow_product(pd, pd.MB() * pd.OD() * pd.OH() * pd.OW());
}

bool is_slow_deconvolution(const deconvolution_pd_t& pd) {
  return pd.OC() < 32 * pd.G() || (DNNL_X64 && pd.IC() < 128 * pd.G());
}

// We work on several short rows at once, and one alone takes as long as four.
bool is_slow_softmax(const softmax_pd_t& pd) {
  return DNNL_X64 && pd.outer_size() * pd.inner_size() == 1 && pd.axis_size() < 512;
}

// Keeping a NaN takes x64's maximum two more instructions.
bool is_slow_pooling(const pooling_pd_t& pd) {
  const memory_desc_wrapper src(pd.src_md());
  return is_narrow(pd) || (DNNL_X64 && src.is_plain() && src.strides()[1] == 1);
}

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
