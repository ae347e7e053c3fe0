#include "cpu/pengdnn/attributes.hpp"

#include <map>

#include "cpu/pengdnn/versions.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {
namespace {

using namespace alg_kind;

// Alpha and beta mean the same on both sides.
const std::map<alg_kind_t, pengdnn_function> function_table = {
    {eltwise_relu, PENGDNN_LEAKY_RELU},
    {eltwise_elu, PENGDNN_ELU},
    {eltwise_logistic, PENGDNN_SIGMOID},
    {eltwise_tanh, PENGDNN_TANH},
    {eltwise_gelu_erf, PENGDNN_GELU},
    {eltwise_gelu_tanh, PENGDNN_GELU_TANH},
    {eltwise_swish, PENGDNN_SWISH},
    {eltwise_soft_relu, PENGDNN_SOFTPLUS},
    {eltwise_mish, PENGDNN_MISH},
    {eltwise_hardsigmoid, PENGDNN_HARD_SIGMOID},
    {eltwise_hardswish, PENGDNN_HARD_SWISH},
    {eltwise_exp, PENGDNN_EXP},
    {eltwise_log, PENGDNN_LOG},
    {eltwise_sqrt, PENGDNN_SQRT},
    {eltwise_square, PENGDNN_SQUARE},
    {eltwise_abs, PENGDNN_ABS},
    {eltwise_round, PENGDNN_ROUND},
    {eltwise_linear, PENGDNN_LINEAR},
    {eltwise_clip, PENGDNN_CLIP},
    {eltwise_clip_v2, PENGDNN_CLIP},
    {eltwise_pow, PENGDNN_POW},
    {eltwise_relu_use_dst_for_bwd, PENGDNN_LEAKY_RELU},
    {eltwise_elu_use_dst_for_bwd, PENGDNN_ELU},
    {eltwise_logistic_use_dst_for_bwd, PENGDNN_SIGMOID},
    {eltwise_tanh_use_dst_for_bwd, PENGDNN_TANH},
    {eltwise_exp_use_dst_for_bwd, PENGDNN_EXP},
    {eltwise_sqrt_use_dst_for_bwd, PENGDNN_SQRT},
    {eltwise_clip_v2_use_dst_for_bwd, PENGDNN_CLIP},
    {binary_eq, PENGDNN_EQUAL},
    {binary_ne, PENGDNN_NOT_EQUAL},
    {binary_lt, PENGDNN_LESS},
    {binary_le, PENGDNN_LESS_EQUAL},
    {binary_gt, PENGDNN_GREATER},
    {binary_ge, PENGDNN_GREATER_EQUAL},
    {binary_add, PENGDNN_ADD},
    {binary_sub, PENGDNN_SUB},
    {binary_mul, PENGDNN_MUL},
    {binary_div, PENGDNN_DIV},
    {binary_max, PENGDNN_MAX},
    {binary_min, PENGDNN_MIN}};

sizes_t masked(sizes_t dims, int mask) {
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (!(mask >> axis & 1)) dims[axis] = 1;
  }
  return dims;
}

// oneDNN has them with the second axis innermost.
tensor_t prelu_slopes(int arg, const sizes_t& dims) {
  if (dims.size() < 3) return {arg, 0, data_type::f32, dims, row_major(dims)};
  sizes_t stored = dims;
  std::rotate(stored.begin() + 1, stored.begin() + 2, stored.end());
  sizes_t strides = row_major(stored);
  std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());
  return {arg, 0, data_type::f32, dims, strides};
}

}  // namespace

void apply_eltwise(problem_t& problem, output_t& output, alg_kind_t algorithm, float alpha,
                   float beta) {
  const auto found = function_table.find(algorithm);
  if (!problem.require(found != function_table.end(), "unsupported algorithm")) return;
  if (found->second == PENGDNN_LEAKY_RELU && alpha == 0) {
    output.then(PENGDNN_RELU);
  } else if (found->second == PENGDNN_POW && (beta == 0.5f || beta == 1 || beta == 2)) {
    if (beta != 1) output.then(beta == 2 ? PENGDNN_SQUARE : PENGDNN_SQRT);
    if (alpha != 1) output.then(PENGDNN_LINEAR, alpha, -0.0f);
  } else {
    output.then(found->second, alpha, beta);
  }
}

void apply_binary(problem_t& problem, output_t& output, alg_kind_t algorithm, const tensor_t& y) {
  const auto found = function_table.find(algorithm);
  if (problem.require(found != function_table.end(), "unsupported algorithm"))
    output.then(found->second, y);
}

void apply_select(problem_t& problem, output_t& output, const tensor_t& y,
                  const tensor_t& condition) {
  const tensor_t otherwise = problem.temporary_like(output.tensor);
  problem.compute(output_t(otherwise).then(PENGDNN_UNLESS, condition), y.broadcast(otherwise.dims));
  output.then(PENGDNN_IF, condition).then(PENGDNN_ADD, otherwise);
}

attributes_t::attributes_t(problem_t& problem)
    : problem_(problem), attr_(*const_cast<primitive_attr_t*>(problem.pd.attr())) {
  problem.require(!has_dropout(attr_), for_training);
  // Attributes that a later version adds are refused without being named here.
  const skip_t known = scales_attribute | zero_points_attribute | skip_t::post_ops | skip_t::sum_dt;
  problem.require(attr_.has_default_values(known), "unsupported attribute");
}

bool attributes_t::has_scale(int arg) const { return !attr_.scales_.get(arg).has_default_values(); }

bool attributes_t::has_zero_point(int arg) const {
  return !attr_.zero_points_.has_default_values(arg);
}

tensor_t attributes_t::scale(int arg) {
  scaled_.push_back(arg);
  return quantity(DNNL_ARG_ATTR_SCALES, arg, scale_mask(attr_, arg), data_type::f32);
}

tensor_t attributes_t::zero_point(int arg) {
  shifted_.insert(arg);
  return quantity(DNNL_ARG_ATTR_ZERO_POINTS, arg, zero_point_mask(attr_, arg), data_type::s32);
}

tensor_t attributes_t::quantity(int kind, int arg, int mask, data_type_t type) {
  const sizes_t dims = masked(dims_of(*problem_.pd.arg_md(arg)), mask);
  return {kind | arg, 0, type, dims, row_major(dims)};
}

void attributes_t::apply_scale(output_t& output, int arg) {
  if (has_scale(arg)) output.then(PENGDNN_MUL, scale(arg));
}

output_t& attributes_t::finish(output_t& output) {
  if (!problem_.is_ours()) return output;
  problem_.require(attr_.set_default_formats(problem_.pd.dst_md()) == status::success,
                   no_default_layout);
  for (int i = 0; i < attr_.post_ops_.len(); ++i) apply_post_op(output, i);
  if (has_scale(DNNL_ARG_DST)) output.then(PENGDNN_DIV, scale(DNNL_ARG_DST));
  if (has_zero_point(DNNL_ARG_DST)) output.then(PENGDNN_ADD, zero_point(DNNL_ARG_DST));

  problem_.require(attr_.scales_.has_default_values(scaled_), "unsupported scale");
  for (const int arg : {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS}) {
    problem_.require(!has_zero_point(arg) || shifted_.count(arg), "unsupported zero point");
  }
  return output;
}

void attributes_t::apply_post_op(output_t& output, int index) {
  const auto& entry = attr_.post_ops_.entry_[index];
  const int arg = DNNL_ARG_ATTR_MULTIPLE_POST_OP(index);
  if (entry.is_eltwise(/* with a scale of 1 */ true)) {
    apply_eltwise(problem_, output, entry.eltwise.alg, entry.eltwise.alpha, entry.eltwise.beta);
  } else if (entry.kind == primitive_kind::sum) {
    tensor_t before = output.tensor;
    if (entry.sum.dt != data_type::undef) before.type = entry.sum.dt;
    problem_.require(
        types::data_type_size(before.type) == types::data_type_size(output.tensor.type),
        "sum of a type of another size");
    output.then(PENGDNN_ADD_SCALED, before, entry.sum.scale);
    if (entry.sum.zero_point)
      output.then(PENGDNN_LINEAR, 1, -entry.sum.scale * entry.sum.zero_point);
  } else if (entry.is_prelu()) {
    const sizes_t dims = masked(dims_of(*problem_.pd.dst_md()), entry.prelu.mask);
    output.then(PENGDNN_PRELU, prelu_slopes(arg | DNNL_ARG_WEIGHTS, dims));
  } else if (problem_.require(entry.is_binary(), "unsupported post-op")) {
    const tensor_t y = problem_.tensor(arg | DNNL_ARG_SRC_1, entry.binary.src1_desc);
    if (!problem_.require(y.rank() == output.tensor.rank(), "post-op operand of another rank"))
      return;
    if (const memory_desc_t* condition = condition_of(entry)) {
      apply_select(problem_, output, y, problem_.tensor(arg | DNNL_ARG_SRC_2, *condition));
    } else {
      apply_binary(problem_, output, entry.binary.alg, y);
    }
  }
}

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
