// Matmul, inner product and convolution.
#include <algorithm>
#include <numeric>

#include "cpu/pengdnn/primitives.hpp"
#include "cpu/pengdnn/problem.hpp"
#include "cpu/pengdnn/rivals.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {
namespace {

bool is_any(const memory_desc_t& md) { return md.format_kind == format_kind::any; }

bool is_plain(const memory_desc_t& md) { return memory_desc_wrapper(md).is_plain(); }

std::vector<int> in_order(int count) {
  std::vector<int> axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

// Gives `md` a layout if it has none.
void default_to(problem_t& problem, memory_desc_t& md, format_tag_t tag) {
  if (!is_any(md)) return;
  problem.require(memory_desc_init_by_tag(md, tag) == status::success, "no default layout");
}

// The stride of all the axes but the first, taken as one in `order`. 0 if they do not run on.
dim_t stride_of_rest(const memory_desc_t& md, const std::vector<int>& order) {
  const dims_t& strides = md.format_desc.blocking.strides;
  dim_t innermost = 1, count = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    if (md.dims[*axis] == 1) continue;
    if (count == 1) innermost = strides[*axis];
    if (strides[*axis] != innermost * count) return 0;
    count *= md.dims[*axis];
  }
  return innermost;
}

}  // namespace

status_t matmul_t::pd_t::init(engine_t* engine) {
  problem_t problem(*this, attr_, kernel);
  problem.require(!has_faster_product(*this, M()), slower);
  const memory_desc_t asked = weights_md_;
  if (!problem.require(set_default_formats(), "run-time sizes or strides")) {
    return problem.conclude(engine);
  }
  // Packing adds two axes, and oneDNN's JIT reorder overruns its stack on more than the maximum.
  if (ndims() + 2 <= DNNL_MAX_NDIMS) weights_md_ = asked;

  const int n_axis = ndims() - 1;
  const bool packed = !is_plain(weights_md_);
  const auto a = problem.input(DNNL_ARG_SRC, src_md_);
  const auto b = packed ? problem.input(DNNL_ARG_WEIGHTS, asked, {asked.dims, asked.dims + ndims()})
                        : problem.input(DNNL_ARG_WEIGHTS, weights_md_);
  problem.apply_scale(DNNL_ARG_SRC);
  problem.apply_scale(DNNL_ARG_WEIGHTS, 1 << n_axis, n_axis);
  if (with_bias()) problem.apply_tensor(PENGDNN_ADD, DNNL_ARG_BIAS, bias_md_);
  const auto output = problem.output();
  problem.create(pengdnn_create_matmul, &a, &b, packed, &output);
  if (packed) {
    std::vector<int> order = in_order(ndims());
    std::swap(order[n_axis], order[n_axis - 1]);
    problem.settle_packed(weights_md_, order, n_axis);
  }
  return problem.conclude(engine);
}

// A matmul whose K is all the axes but the first, in the order in which the source has them.
status_t inner_product_t::pd_t::init(engine_t* engine) {
  using namespace format_tag;
  problem_t problem(*this, attr_, kernel);
  problem.require(!has_faster_product(*this, MB()), slower);
  if (is_any(src_md_) && is_plain(weights_md_)) {
    blocking_desc_t like_weights = weights_md_.format_desc.blocking;
    like_weights.strides[0] = memory_desc_wrapper(weights_md_).size();
    problem.require(memory_desc_init_by_blocking_desc(src_md_, like_weights) == status::success,
                    "no default layout");
  }
  default_to(problem, src_md_, utils::pick(ndims() - 2, ab, acb, acdb, acdeb));
  default_to(problem, dst_md_, ab);
  default_to(problem, bias_md_, a);
  if (!problem.require(is_plain(src_md_), "layout is not plain strides")) {
    return problem.conclude(engine);
  }

  // Axes of 1 go first, as the last one is where packing groups K.
  std::vector<int> order = axes_by_stride(src_md_);
  order.erase(std::find(order.begin(), order.end(), 0));
  std::stable_partition(order.begin(), order.end(), [&](int i) { return src_md_.dims[i] == 1; });
  const bool packed = !is_plain(weights_md_);
  const dim_t src_stride = stride_of_rest(src_md_, order);
  const dim_t weights_stride = packed ? 1 : stride_of_rest(weights_md_, order);
  problem.require(src_stride && weights_stride, "source and weights have different layouts");

  const dim_t k = IC_total(), n_stride = packed ? k : weights_md_.format_desc.blocking.strides[0];
  const auto x = problem.input(DNNL_ARG_SRC, src_md_, {MB(), k},
                               {src_md_.format_desc.blocking.strides[0], src_stride});
  const auto w =
      problem.input(DNNL_ARG_WEIGHTS, weights_md_, {k, OC()}, {weights_stride, n_stride});
  problem.apply_scale(DNNL_ARG_SRC);
  problem.apply_scale(DNNL_ARG_WEIGHTS, 1, 1);
  if (with_bias()) problem.apply_vector(PENGDNN_ADD, DNNL_ARG_BIAS, bias_md_, 1);
  const auto output = problem.output();
  problem.create(pengdnn_create_matmul, &x, &w, packed, &output);
  if (packed) {
    order.insert(order.begin(), 0);
    const dim_t group = problem.settle_packed(weights_md_, order, 0).depth_group;
    const dim_t innermost = src_md_.dims[order.back()];
    problem.require(innermost == k || innermost % group == 0, "packing would pad inside K");
  }
  return problem.conclude(engine);
}

status_t convolution_t::pd_t::init(engine_t* engine) {
  using namespace format_tag;
  problem_t problem(*this, attr_, kernel);
  problem.require(!has_faster_convolution(*this), slower);
  problem.require(set_default_alg_kind(alg_kind::convolution_direct), "Winograd was asked for");
  const int space = ndims() - 2, n_axis = with_groups();
  const format_tag_t channels_last = utils::pick(space - 1, acb, acdb, acdeb);
  default_to(problem, src_md_, channels_last);
  default_to(problem, dst_md_, channels_last);
  default_to(problem, bias_md_, a);

  sizes_t filter(weights_md_.dims + n_axis, weights_md_.dims + weights_md_.ndims);
  filter[0] = OC();
  sizes_t dilations(desc()->dilates, desc()->dilates + space);
  for (dim_t& dilation : dilations) ++dilation;
  const pengdnn_window window = {G(), desc()->strides, dilations.data(), desc()->padding[0]};

  const auto x = problem.input(DNNL_ARG_SRC, src_md_);
  const auto w = problem.input(DNNL_ARG_WEIGHTS, weights_md_, filter);
  problem.apply_scale(DNNL_ARG_SRC);
  problem.apply_scale(DNNL_ARG_WEIGHTS, with_groups() ? 3 : 1, 1);
  if (with_bias()) problem.apply_vector(PENGDNN_ADD, DNNL_ARG_BIAS, bias_md_, 1);
  const auto output = problem.output();
  problem.create(pengdnn_create_convolution, &x, &w, &window, &output);
  std::vector<int> order = in_order(weights_md_.ndims);
  std::rotate(order.begin() + n_axis + 1, order.begin() + n_axis + 2, order.end());
  problem.settle_packed(weights_md_, order, n_axis);
  return problem.conclude(engine);
}

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
