// Reduction, softmax and the norms.
#include <map>

#include "cpu/pengdnn/attributes.hpp"
#include "cpu/pengdnn/rivals.hpp"
#include "cpu/pengdnn/versions.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {
namespace {

constexpr unsigned layer_norm_flags = normalization_flags::use_global_stats |
                                      normalization_flags::use_scale |
                                      normalization_flags::use_shift | rms_flag;

// The scale and the shift, which are vectors along an axis.
void apply_scale_and_shift(problem_t& problem, output_t& output, unsigned flags, int axis) {
  const auto vector = [&](int arg) {
    return problem.tensor(arg, *problem.pd.weights_md())
        .with_axes(1, output.tensor.rank() - 1 - axis);
  };
  if (flags & normalization_flags::use_scale) output.then(PENGDNN_MUL, vector(DNNL_ARG_SCALE));
  if (flags & normalization_flags::use_shift) output.then(PENGDNN_ADD, vector(DNNL_ARG_SHIFT));
}

}  // namespace

void reduction_t::pd_t::describe(problem_t& problem) {
  using namespace alg_kind;
  static const std::map<alg_kind_t, pengdnn_reducer> reducers = {
      {reduction_sum, PENGDNN_REDUCE_SUM},
      {reduction_mean, PENGDNN_REDUCE_MEAN},
      {reduction_mul, PENGDNN_REDUCE_PRODUCT},
      {reduction_max, PENGDNN_REDUCE_MAX},
      {reduction_min, PENGDNN_REDUCE_MIN}};
  leave_to_faster(problem, is_narrow(*this));
  problem.require(set_default_params() == status::success, no_default_layout);
  problem.require(src_md_.data_type != data_type::s32, "s32 does not fit f32");
  const tensor_t x = problem.tensor(DNNL_ARG_SRC);
  output_t output = problem.tensor(DNNL_ARG_DST);
  const alg_kind_t algorithm = desc_.alg_kind;
  if (reducers.count(algorithm)) {
    return problem.add(pengdnn_create_reduction, finished(problem, output), x,
                       reducers.at(algorithm));
  }

  const bool has_floor =
      utils::one_of(algorithm, reduction_norm_lp_max, reduction_norm_lp_power_p_max);
  const bool has_root = utils::one_of(algorithm, reduction_norm_lp_max, reduction_norm_lp_sum);
  problem.require(has_floor || has_root || algorithm == reduction_norm_lp_power_p_sum,
                  "unsupported algorithm");
  output_t powers = problem.temporary_like(x);
  if (desc_.p != 2) powers.then(PENGDNN_ABS);
  apply_eltwise(problem, powers, eltwise_pow, 1, desc_.p);
  problem.compute(powers, x);
  has_floor ? output.then(PENGDNN_CLIP, desc_.eps, INFINITY)
            : output.then(PENGDNN_LINEAR, 1, desc_.eps);
  if (has_root) apply_eltwise(problem, output, eltwise_pow, 1, 1 / desc_.p);
  problem.add(pengdnn_create_reduction, finished(problem, output), powers.tensor,
              PENGDNN_REDUCE_SUM);
}

void softmax_t::pd_t::describe(problem_t& problem) {
  leave_to_faster(problem, is_slow_softmax(*this));
  attributes_t attributes(problem);
  problem.require(is_logsoftmax() || desc_.alg_kind == alg_kind::softmax_accurate,
                  "unsupported algorithm");
  problem.require(set_default_formats() == status::success, no_default_layout);
  output_t output = problem.tensor(DNNL_ARG_DST);
  attributes.apply_scale(output, DNNL_ARG_SRC);
  problem.add(is_logsoftmax() ? pengdnn_create_log_softmax : pengdnn_create_softmax,
              attributes.finish(output), problem.tensor(DNNL_ARG_SRC), axis());
}

void layer_normalization_t::pd_t::describe(problem_t& problem) {
  attributes_t attributes(problem);
  const unsigned flags = desc_.flags;
  problem.require(!(flags & ~layer_norm_flags), "unsupported flag");
  problem.require(stats_are_src() || !is_training(), for_training);
  // oneDNN documents that it adds the destination, and its kernels add nothing.
  problem.require(attr_.post_ops_.find(primitive_kind::sum) < 0, "unsupported post-op");
  leave_to_faster(problem, stats_are_src());
  problem.require(set_default_formats_common(), no_default_layout);
  const tensor_t x = problem.tensor(DNNL_ARG_SRC);
  output_t output = problem.tensor(DNNL_ARG_DST);
  const int last = ndims() - 1;
  const float epsilon = desc_.layer_norm_epsilon;
  if (stats_are_src()) {
    const auto column = [&](int arg) { return problem.tensor(arg, stat_md_).with_axes(last); };
    const tensor_t variance = column(DNNL_ARG_VARIANCE),
                   deviation = problem.temporary_like(variance);
    problem.compute(output_t(deviation).then(PENGDNN_LINEAR, 1, epsilon).then(PENGDNN_SQRT),
                    variance);
    if (!(flags & rms_flag)) output.then(PENGDNN_SUB, column(DNNL_ARG_MEAN));
    output.then(PENGDNN_DIV, deviation);
  }
  apply_scale_and_shift(problem, output, flags, last);
  attributes.apply_scale(output, DNNL_ARG_SRC);
  attributes.finish(output);
  if (stats_are_src()) return problem.compute(output, x);
  problem.add(flags & rms_flag ? pengdnn_create_rms_norm : pengdnn_create_layer_norm, output, x,
              epsilon);
}

void batch_normalization_t::pd_t::describe(problem_t& problem) {
  const bool has_relu = fuse_norm_relu() || fuse_norm_add_relu();
  problem.require(!is_training() || (stats_is_src() && !has_relu), for_training);
  leave_to_faster(problem, !stats_is_src() || is_narrow(*this));
  problem.require(set_default_formats_common(), no_default_layout);
  const tensor_t x = problem.tensor(DNNL_ARG_SRC);
  output_t output = problem.tensor(DNNL_ARG_DST);
  const auto statistic = [&](int arg) {
    return stats_is_src() ? problem.tensor(arg, stat_md_) : problem.temporary({C()});
  };
  const tensor_t mean = statistic(DNNL_ARG_MEAN), variance = statistic(DNNL_ARG_VARIANCE);
  if (!stats_is_src()) {
    const auto spread = [&](const tensor_t& vector) {
      return vector.with_axes(1, ndims() - 2).with_axes(0);
    };
    const tensor_t squares = problem.temporary_like(x);
    problem.add(pengdnn_create_reduction, spread(mean), x, PENGDNN_REDUCE_MEAN);
    problem.compute(output_t(squares).then(PENGDNN_SUB, spread(mean)).then(PENGDNN_SQUARE), x);
    problem.add(pengdnn_create_reduction, spread(variance), squares, PENGDNN_REDUCE_MEAN);
  }
  apply_scale_and_shift(problem, output, desc_.flags, 1);
  if (fuse_norm_add_relu()) output.then(PENGDNN_ADD, problem.tensor(DNNL_ARG_SRC_1, dst_md_));
  if (has_relu) output.then(PENGDNN_RELU);
  problem.add(pengdnn_create_batch_norm, finished(problem, output), x, mean, variance, 1,
              desc_.batch_norm_epsilon);
}

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
