// Pooling, resampling and local response normalization.
#include <cfloat>
#include <cmath>

#include "cpu/pengdnn/attributes.hpp"
#include "cpu/pengdnn/rivals.hpp"
#include "cpu/pengdnn/window.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {
namespace {

float lowest_of(data_type_t type) {
  if (type == data_type::bf16) return nstl::numeric_limits<bfloat16_t>::lowest();
  if (type == data_type::f16) return nstl::numeric_limits<float16_t>::lowest();
  return type == data_type::u8 ? 0 : type == data_type::s8 ? INT8_MIN : -FLT_MAX;
}

}  // namespace

void pooling_t::pd_t::describe(problem_t& problem) {
  const bool is_max = desc_.alg_kind == alg_kind::pooling_max;
  problem.require(!is_max || desc_.prop_kind == prop_kind::forward_inference, for_training);
  leave_to_faster(problem, is_slow_pooling(*this));
  problem.require(set_default_params() == status::success, no_default_layout);
  problem.require(src_md_.data_type != data_type::s32, "s32 does not fit f32");
  const pengdnn_pooling kind = is_max ? PENGDNN_POOL_MAX
                               : desc_.alg_kind == alg_kind::pooling_avg_include_padding
                                   ? PENGDNN_POOL_AVERAGE_WITH_PADDING
                                   : PENGDNN_POOL_AVERAGE;
  const window_t window(ndims() - 2, 1, desc_.strides, desc_.dilation, desc_.padding[0]);
  output_t output = problem.tensor(DNNL_ARG_DST);
  for (int i = 0; is_max && i < ndims() - 2 && output.post_ops.empty(); ++i) {
    // A window of nothing but padding gives the type's lowest number, and not minus infinity.
    const dim_t padding = std::max(desc_.padding[0][i], desc_.padding[1][i]);
    if (padding >= desc_.kernel[i] || (padding > 0 && desc_.dilation[i] >= src_md_.dims[2 + i])) {
      output.then(PENGDNN_CLIP, lowest_of(dst_md_.data_type), INFINITY);
    }
  }
  problem.add(pengdnn_create_pool, finished(problem, output), problem.tensor(DNNL_ARG_SRC), kind,
              desc_.kernel, &window.in_c);
}

void resampling_t::pd_t::describe(problem_t& problem) {
  leave_to_faster(problem, is_narrow(*this));
  problem.require(set_default_params() == status::success, no_default_layout);
  problem.add(pengdnn_create_resampling, finished(problem, problem.tensor(DNNL_ARG_DST)),
              problem.tensor(DNNL_ARG_SRC), desc_.alg_kind == alg_kind::resampling_linear);
}

void lrn_t::pd_t::describe(problem_t& problem) {
  problem.require(desc_.prop_kind == prop_kind::forward_inference, for_training);
  const bool is_across = desc_.alg_kind == alg_kind::lrn_across_channels;
  leave_to_faster(problem, true);  // The divider bounds both, and we copy each line first.
  problem.require(set_default_formats_common(), no_default_layout);
  const tensor_t x = problem.tensor(DNNL_ARG_SRC);
  output_t output = problem.tensor(DNNL_ARG_DST);
  const int space = ndims() - 2;
  // An even size leaves one place out of the sum, and still divides it.
  const dim_t size = desc_.local_size, radius = (size - 1) / 2;
  if (is_across || space == 0) {
    return problem.add(pengdnn_create_lrn, finished(problem, output), x, 1, is_across ? radius : 0,
                       desc_.lrn_alpha / (is_across ? size : 1), desc_.lrn_beta, desc_.lrn_k);
  }

  const tensor_t squares = problem.temporary_like(x);
  problem.compute(output_t(squares).then(PENGDNN_SQUARE), x);
  const sizes_t taps(space, 2 * radius + 1), ones(space, 1), none(space, 0), before(space, radius);
  const window_t window(space, 1, ones.data(), none.data(), before.data());
  const float alpha = desc_.lrn_alpha * std::pow(static_cast<double>(taps[0]) / size, space);
  output.then(PENGDNN_LINEAR, alpha, desc_.lrn_k)
      .then(PENGDNN_POW, 1, -desc_.lrn_beta)
      .then(PENGDNN_MUL, x);
  problem.add(pengdnn_create_pool, finished(problem, output), squares,
              PENGDNN_POOL_AVERAGE_WITH_PADDING, taps.data(), &window.in_c);
}

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
