// Matmul and inner product.
#include "cpu/pengdnn/quantized.hpp"
#include "cpu/pengdnn/rivals.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {
namespace {

// (a - za) @ (b - zb) is a @ b - za * (1 @ b) - zb * ((a - za) @ 1).
void subtract_zero_points(problem_t& problem, attributes_t& attributes, output_t& output,
                          const tensor_t& a, const tensor_t& b, bool is_packed) {
  const int last = a.rank() - 1;
  const bool shifts_a = attributes.has_zero_point(DNNL_ARG_SRC);
  if (shifts_a) {
    sizes_t row(a.rank(), 1), dims = b.dims;
    row[last] = a.dims[last], dims[last - 1] = 1;
    const tensor_t excess = problem.temporary(dims);
    problem.add(pengdnn_create_matmul,
                output_t(excess).then(PENGDNN_MUL, attributes.zero_point(DNNL_ARG_SRC)),
                problem.byte_ones(a.type, row, last), b, is_packed);
    output.then(PENGDNN_SUB, excess);
  }
  if (attributes.has_zero_point(DNNL_ARG_WEIGHTS)) {
    output_t excess = problem.temporary(a.slice(last, 0, 1).dims);
    if (shifts_a) {
      excess.then(PENGDNN_ADD_SCALED, attributes.zero_point(DNNL_ARG_SRC),
                  -static_cast<float>(a.dims[last]));
    }
    excess.then(PENGDNN_MUL, attributes.zero_point(DNNL_ARG_WEIGHTS));
    problem.add(pengdnn_create_reduction, excess, a, PENGDNN_REDUCE_SUM);
    output.then(PENGDNN_SUB, excess.tensor);
  }
}

}  // namespace

void matmul_t::pd_t::describe(problem_t& problem) {
  problem.require_elements(has_zero_dim_memory());
  leave_to_faster(problem, is_slow_product(*this, M()));
  attributes_t attributes(problem);
  const memory_desc_t asked = weights_md_;
  if (!problem.require(set_default_formats(), no_default_layout)) return;
  const bool is_direct =
      has_kernel_for(src_md_.data_type, asked.data_type) &&
      has_common_zero_point(attributes, DNNL_ARG_SRC) &&
      has_common_zero_point(attributes, DNNL_ARG_WEIGHTS) &&
      (asked.data_type == data_type::s8 || attr_.zero_points_.has_default_values());
  leave_to_faster(problem, !is_direct);
  // Packing adds two axes, and oneDNN's JIT reorder overruns its stack on more than the maximum.
  if (is_direct && ndims() + 2 <= DNNL_MAX_NDIMS) weights_md_ = asked;

  const int n_axis = ndims() - 1;
  const bool is_packed = is_direct && !is_plain(weights_md_);
  const tensor_t a =
      is_direct ? problem.tensor(DNNL_ARG_SRC) : widened(problem, attributes, DNNL_ARG_SRC);
  const tensor_t b = is_packed   ? packed(DNNL_ARG_WEIGHTS, asked, dims_of(asked))
                     : is_direct ? problem.tensor(DNNL_ARG_WEIGHTS)
                                 : widened(problem, attributes, DNNL_ARG_WEIGHTS);
  output_t output = problem.tensor(DNNL_ARG_DST);
  if (is_direct) subtract_zero_points(problem, attributes, output, a, b, is_packed);
  for (const int arg : {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS}) {
    if (!attributes.has_scale(arg)) continue;
    const int k_axis = arg == DNNL_ARG_SRC ? n_axis : n_axis - 1;
    problem.require(attributes.scale(arg).dims[k_axis] == 1, "unsupported scale");
    attributes.apply_scale(output, arg);
  }
  if (with_bias()) output.then(PENGDNN_ADD, problem.tensor(DNNL_ARG_BIAS));
  problem.add(pengdnn_create_matmul, attributes.finish(output), a, b, is_packed);
  if (is_packed) {
    std::vector<int> order = in_order(ndims());
    std::swap(order[n_axis], order[n_axis - 1]);
    problem.settle_packed(weights_md_, order, n_axis);
  }
}

// A matmul whose K is all the axes but the first, in the order in which the weights have them.
void inner_product_t::pd_t::describe(problem_t& problem) {
  using namespace format_tag;
  problem.require_elements(has_zero_dim_memory());
  leave_to_faster(problem, is_slow_product(*this, MB()));
  attributes_t attributes(problem);
  if (is_any(src_md_) && is_plain(weights_md_)) {
    blocking_desc_t like_weights = weights_md_.format_desc.blocking;
    like_weights.strides[0] = memory_desc_wrapper(weights_md_).size();
    problem.require(memory_desc_init_by_blocking_desc(src_md_, like_weights) == status::success,
                    no_default_layout);
  }
  const format_tag_t channels_last = utils::pick(ndims() - 2, ab, acb, acdb, acdeb);
  problem.default_to(src_md_, channels_last);
  problem.default_to(dst_md_, ab);
  problem.default_to(bias_md_, a);
  const bool is_direct = has_kernel_for(src_md_.data_type, weights_md_.data_type);
  leave_to_faster(problem, !is_direct);
  tensor_t x = problem.tensor(DNNL_ARG_SRC);
  if (!problem.is_ours()) return;

  // Axes of 1 go first, as the last one is where packing groups K.
  const auto order_of = [](const tensor_t& tensor) {
    std::vector<int> order = tensor.axes_by_stride();
    std::stable_partition(order.begin(), order.end(), [&](int i) { return tensor.dims[i] == 1; });
    std::stable_partition(order.begin(), order.end(), [&](int i) { return i == 0; });
    return order;
  };
  std::vector<int> order = order_of(x);
  // Packing may pad the innermost axis, which must not leave gaps in K.
  constexpr dim_t largest_group = 8;
  const dim_t k = IC_total(), innermost = x.dims[order.back()];
  const bool packs_whole =
      x.type == data_type::f32 || innermost == k || innermost % largest_group == 0;
  if (!is_direct || !packs_whole) problem.default_to(weights_md_, channels_last);
  const bool is_packed = is_direct && packs_whole && !is_plain(weights_md_);
  tensor_t w = is_packed ? packed(DNNL_ARG_WEIGHTS, weights_md_, {OC(), k})
                         : problem.tensor(DNNL_ARG_WEIGHTS);
  if (!is_direct) x = problem.as_floats(x), w = problem.as_floats(w);
  if (!is_packed) order = order_of(w), w = problem.merged(w.transposed(order), 1, ndims());
  x = problem.merged(x.transposed(order), 1, ndims());

  output_t output = problem.tensor(DNNL_ARG_DST);
  apply_layer_scales(problem, attributes, output, 0, 1, 1);
  if (with_bias()) output.then(PENGDNN_ADD, problem.tensor(DNNL_ARG_BIAS));
  problem.add(pengdnn_create_matmul, attributes.finish(output), x, w.transposed({1, 0}), is_packed);
  if (is_packed) problem.settle_packed(weights_md_, order, 0);
}

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
