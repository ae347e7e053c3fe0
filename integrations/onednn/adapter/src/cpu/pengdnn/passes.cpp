// Eltwise, softmax, layer normalization and concat.
#include "cpu/pengdnn/primitives.hpp"
#include "cpu/pengdnn/problem.hpp"
#include "cpu/pengdnn/rivals.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {

status_t eltwise_t::pd_t::init(engine_t* engine) {
  problem_t problem(*this, attr_, kernel);
  problem.require(set_default_formats_common(), "no default layout");
  problem.require(!has_faster_eltwise(*this), slower);
  problem.require(src_md_.data_type != data_type::s32, "s32 does not fit f32");
  const memory_desc_wrapper src(src_md_), dst(dst_md_);
  const bool is_flat = src.is_blocking_desc() && !src.is_plain() && src.is_dense() &&
                       src.similar_to(dst, true, false);
  const auto x = is_flat ? problem.input(DNNL_ARG_SRC, src_md_, {src.nelems()})
                         : problem.input(DNNL_ARG_SRC, src_md_);
  problem.apply_eltwise(desc()->alg_kind, desc()->alpha, desc()->beta);
  const auto output = is_flat ? problem.flat_output() : problem.output();
  problem.create(pengdnn_create_elementwise, &x, &output);
  return problem.conclude(engine);
}

status_t softmax_t::pd_t::init(engine_t* engine) {
  problem_t problem(*this, attr_, kernel);
  problem.require(is_softmax(), "unsupported algorithm");
  problem.require(!has_faster_softmax(*this), slower);
  problem.require(set_default_formats() == status::success, "no default layout");
  const auto x = problem.input(DNNL_ARG_SRC, src_md_);
  problem.apply_scale(DNNL_ARG_SRC);
  const auto output = problem.output();
  problem.create(pengdnn_create_softmax, &x, axis(), &output);
  return problem.conclude(engine);
}

status_t layer_normalization_t::pd_t::init(engine_t* engine) {
  problem_t problem(*this, attr_, kernel);
  problem.require(stats_are_tmp(), "mean and variance are arguments");
  problem.require(set_default_formats_common(), "no default layout");
  const auto x = problem.input(DNNL_ARG_SRC, src_md_);
  if (use_scale()) problem.apply_vector(PENGDNN_MUL, DNNL_ARG_SCALE, *weights_md(), ndims() - 1);
  if (use_shift()) problem.apply_vector(PENGDNN_ADD, DNNL_ARG_SHIFT, *weights_md(), ndims() - 1);
  problem.apply_scale(DNNL_ARG_SRC);
  const auto output = problem.output();
  problem.create(pengdnn_create_layer_norm, &x, desc()->layer_norm_epsilon, &output);
  return problem.conclude(engine);
}

status_t concat_t::pd_t::init(engine_t* engine) {
  problem_t problem(*this, attr_, kernel);
  problem.require(attr_.has_default_values(), "unsupported attribute");
  problem.require(set_default_params() == status::success, "no default layout");
  std::vector<pengdnn_tensor> parts;
  for (int i = 0; i < n_inputs(); ++i) {
    parts.push_back(problem.input(DNNL_ARG_MULTIPLE_SRC + i, *src_md(i)));
  }
  const auto output = problem.output();
  problem.create(pengdnn_create_concat, parts.data(), n_inputs(), concat_dim(), &output);
  return problem.conclude(engine);
}

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
