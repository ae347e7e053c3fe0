// The primitives in which an output depends on one element of each input.
#include "cpu/pengdnn/attributes.hpp"
#include "cpu/pengdnn/rivals.hpp"
#include "cpu/pengdnn/versions.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {

void eltwise_t::pd_t::describe(problem_t& problem) {
  leave_to_faster(problem, is_narrow(*this));
  problem.require(set_default_formats_common(), no_default_layout);
  problem.require(src_md_.data_type != data_type::s32, "s32 does not fit f32");
  problem.flatten_if_blocked(src_md_);
  output_t output = problem.tensor(DNNL_ARG_DST);
  apply_eltwise(problem, output, desc_.alg_kind, desc_.alpha, desc_.beta);
  problem.compute(finished(problem, output), problem.tensor(DNNL_ARG_SRC));
}

void binary_t::pd_t::describe(problem_t& problem) {
  // 3.7's kernel for SVE takes a select, and gets it wrong.
  leave_to_faster(problem, is_narrow(*this) && !is_select(desc_.alg_kind));
  attributes_t attributes(problem);
  problem.require(set_default_params() == status::success, no_default_layout);
  problem.flatten_if_blocked(dst_md_);
  output_t output = problem.tensor(DNNL_ARG_DST);
  const tensor_t x = problem.tensor(DNNL_ARG_SRC_0).broadcast(output.tensor.dims);
  tensor_t y = problem.tensor(DNNL_ARG_SRC_1);
  attributes.apply_scale(output, DNNL_ARG_SRC_0);
  if (attributes.has_scale(DNNL_ARG_SRC_1)) {
    output_t scaled = problem.temporary_like(y);
    attributes.apply_scale(scaled, DNNL_ARG_SRC_1);
    problem.compute(scaled, y);
    y = scaled.tensor;
  }
  if (is_select(desc_.alg_kind)) {
    apply_select(problem, output, y, problem.tensor(DNNL_ARG_SRC_2));
  } else {
    apply_binary(problem, output, desc_.alg_kind, y);
  }
  problem.compute(attributes.finish(output), x);
}

void prelu_t::pd_t::describe(problem_t& problem) {
  leave_to_faster(problem, is_narrow(*this));
  problem.require(set_default_formats(), no_default_layout);
  output_t output = problem.tensor(DNNL_ARG_DST);
  output.then(PENGDNN_PRELU, problem.tensor(DNNL_ARG_WEIGHTS));
  problem.compute(finished(problem, output), problem.tensor(DNNL_ARG_SRC));
}

void sum_t::pd_t::describe(problem_t& problem) {
  leave_to_faster(problem, is_narrow(*this));
  if (!problem.require(cpu_sum_pd_t::init(problem.engine) == status::success,
                       "unsupported attribute"))
    return;
  problem.flatten_if_blocked(dst_md_);
  output_t output = problem.tensor(DNNL_ARG_DST);
  if (scales_[0] != 1) output.then(PENGDNN_LINEAR, scales_[0], -0.0f);
  for (int i = 1; i < n_inputs(); ++i) {
    output.then(PENGDNN_ADD_SCALED, problem.tensor(DNNL_ARG_MULTIPLE_SRC + i), scales_[i]);
  }
  problem.compute(output, problem.tensor(DNNL_ARG_MULTIPLE_SRC));
}

void reorder_t::pd_t::describe(problem_t& problem) {
  leave_to_faster(problem, is_narrow(*this) && !problem.is_trial);
  attributes_t attributes(problem);
  const tensor_t x = problem.tensor(DNNL_ARG_FROM);
  output_t output = problem.tensor(DNNL_ARG_TO);
  if (attributes.has_zero_point(DNNL_ARG_FROM))
    output.then(PENGDNN_SUB, attributes.zero_point(DNNL_ARG_FROM));
  attributes.apply_scale(output, DNNL_ARG_FROM);
  attributes.finish(output);
  // oneDNN saturates at the last float that s32 holds.
  if (dst_md_.data_type == data_type::s32 &&
      (x.type != data_type::s32 || !output.post_ops.empty())) {
    output.then(PENGDNN_CLIP, -INFINITY, types::max_value<float>(data_type::s32));
  }
  problem.compute(output, x);
}

void concat_t::pd_t::describe(problem_t& problem) {
  attributes_t attributes(problem);
  problem.require(set_default_params() == status::success, no_default_layout);
  output_t output = problem.tensor(DNNL_ARG_DST);
  std::vector<tensor_t> parts;
  std::vector<pengdnn_tensor> described;
  for (int arg = DNNL_ARG_MULTIPLE_SRC; arg < DNNL_ARG_MULTIPLE_SRC + n_inputs(); ++arg) {
    parts.push_back(problem.tensor(arg));
    if (attributes.has_scale(arg)) {
      output_t scaled = problem.temporary_like(parts.back());
      attributes.apply_scale(scaled, arg);
      problem.compute(scaled, parts.back());
      parts.back() = scaled.tensor;
    }
    described.push_back(*problem.in_c(parts.back()));
  }
  const several_t<const pengdnn_tensor*> inputs = {described.data(), parts};
  problem.add(pengdnn_create_concat, attributes.finish(output), inputs, n_inputs(), concat_dim());
}

void shuffle_t::pd_t::describe(problem_t& problem) {
  if (!problem.require(is_fwd(), "backward")) return;
  problem.require(set_default_formats_common(), no_default_layout);
  problem.add(pengdnn_create_shuffle, finished(problem, problem.tensor(DNNL_ARG_DST)),
              problem.tensor(DNNL_ARG_SRC), axis(), std::max<dim_t>(axis_size() / group_size(), 1));
}

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
