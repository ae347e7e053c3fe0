// Convolution and deconvolution.
#include "cpu/pengdnn/quantized.hpp"
#include "cpu/pengdnn/rivals.hpp"
#include "cpu/pengdnn/window.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {
namespace {

struct layer_t {
  layer_t(problem_t& problem, const convolution_desc_t& desc, memory_desc_t& src,
          memory_desc_t& weights, memory_desc_t& bias, memory_desc_t& dst)
      : problem(problem),
        attributes(problem),
        desc(desc),
        weights_md(weights),
        space(src.ndims - 2),
        n_axis(weights.ndims - src.ndims),
        window(space, n_axis ? weights.dims[0] : 1, desc.strides, desc.dilates, desc.padding[0]) {
    using namespace format_tag;
    for (memory_desc_t* md : {&src, &dst})
      problem.default_to(*md, utils::pick(space - 1, acb, acdb, acdeb));
    problem.default_to(bias, a);
  }

  // Unless it is direct, x and the weights become f32 first.
  template <typename create_t>
  void describe(create_t create, bool is_direct) {
    using namespace format_tag;
    leave_to_faster(problem, !is_direct);
    if (!is_direct) {
      problem.default_to(weights_md, utils::pick(weights_md.ndims - 3, abc, abcd, abcde, abcdef));
    }
    const bool is_packed = is_direct && !is_plain(weights_md);
    const tensor_t x =
        is_direct ? problem.tensor(DNNL_ARG_SRC) : widened(problem, attributes, DNNL_ARG_SRC);
    tensor_t w = is_packed   ? packed(DNNL_ARG_WEIGHTS, weights_md, dims_of(weights_md))
                 : is_direct ? problem.tensor(DNNL_ARG_WEIGHTS)
                             : widened(problem, attributes, DNNL_ARG_WEIGHTS);
    w = problem.merged(w, 0, n_axis + 1);
    const auto add = [&](const output_t& output, const tensor_t& image) {
      problem.add(create, output, image, w, &window.in_c);
      if (!is_packed) problem.pack_first(1);
    };

    output_t output = problem.tensor(DNNL_ARG_DST);
    if (is_direct && attributes.has_zero_point(DNNL_ARG_SRC)) {
      // Its share of the sums is the layer on an image of ones, which only padding makes uneven.
      const tensor_t ones = problem.byte_ones(x.type, x.slice(0, 0, 1).dims, 1);
      sizes_t dims = output.tensor.slice(0, 0, 1).dims;
      for (int i = 0; i < space; ++i) {
        if (desc.padding[0][i] == 0 && desc.padding[1][i] <= 0) dims[2 + i] = 1;
      }
      const tensor_t excess = problem.temporary_like({0, 0, x.type, dims, output.tensor.strides});
      add(output_t(excess).then(PENGDNN_MUL, attributes.zero_point(DNNL_ARG_SRC)), ones);
      output.then(PENGDNN_SUB, excess);
    }
    apply_layer_scales(problem, attributes, output, 0, n_axis + 1, 1);
    if (desc.bias_desc.ndims)
      output.then(PENGDNN_ADD, problem.tensor(DNNL_ARG_BIAS).with_axes(1, space));
    add(attributes.finish(output), x);
    if (is_packed) {
      std::vector<int> order = in_order(weights_md.ndims);
      std::rotate(order.begin() + n_axis + 1, order.begin() + n_axis + 2, order.end());
      problem.settle_packed(weights_md, order, n_axis);
    }
  }

  problem_t& problem;
  attributes_t attributes;
  const convolution_desc_t& desc;
  memory_desc_t& weights_md;
  const int space, n_axis;
  const window_t window;
};

constexpr const char* winograd = "Winograd was asked for";

}  // namespace

void convolution_t::pd_t::describe(problem_t& problem) {
  problem.require_elements(has_zero_dim_memory());
  leave_to_faster(problem, is_slow_convolution(*this));
  problem.require(set_default_alg_kind(alg_kind::convolution_direct), winograd);
  layer_t layer(problem, desc_, src_md_, weights_md_, bias_md_, dst_md_);
  const bool is_direct =
      has_kernel_for(src_md_.data_type, weights_md_.data_type) &&
      has_common_zero_point(layer.attributes, DNNL_ARG_SRC) &&
      !layer.attributes.has_zero_point(DNNL_ARG_WEIGHTS) &&
      (weights_md_.data_type == data_type::s8 || attr_.zero_points_.has_default_values());
  layer.describe(pengdnn_create_convolution, is_direct);
}

void deconvolution_t::pd_t::describe(problem_t& problem) {
  problem.require_elements(has_zero_dim_memory());
  leave_to_faster(problem, is_slow_deconvolution(*this));
  problem.require(desc_.alg_kind == alg_kind::deconvolution_direct, winograd);
  const bool is_direct =
      utils::everyone_is(data_type::f32, src_md_.data_type, weights_md_.data_type) &&
      attr_.zero_points_.has_default_values();
  layer_t(problem, desc_, src_md_, weights_md_, bias_md_, dst_md_)
      .describe(pengdnn_create_deconvolution, is_direct);
}

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
