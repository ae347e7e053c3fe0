#include "cpu/pengdnn/problem.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "common/memory_desc_wrapper.hpp"
#include "cpu/pengdnn/threads.hpp"
#include "cpu/pengdnn/versions.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {
namespace {

using namespace alg_kind;

const std::map<data_type_t, pengdnn_type> type_table = {
    {data_type::f32, PENGDNN_F32}, {data_type::bf16, PENGDNN_BF16}, {data_type::f16, PENGDNN_F16},
    {data_type::s32, PENGDNN_S32}, {data_type::s8, PENGDNN_S8},     {data_type::u8, PENGDNN_U8}};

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
    {binary_add, PENGDNN_ADD},
    {binary_sub, PENGDNN_SUB},
    {binary_mul, PENGDNN_MUL},
    {binary_div, PENGDNN_DIV},
    {binary_max, PENGDNN_MAX},
    {binary_min, PENGDNN_MIN}};

sizes_t dims_of(const memory_desc_t& md) { return {md.dims, md.dims + md.ndims}; }

kernel_t::argument_t argument(int arg, const memory_desc_t& md) {
  return {arg, md.offset0 * static_cast<dim_t>(types::data_type_size(md.data_type))};
}

}  // namespace

status_t status_of(pengdnn_status status) {
  switch (status) {
    case PENGDNN_OK:
      return status::success;
    case PENGDNN_INVALID:
      return status::invalid_arguments;
    case PENGDNN_UNSUPPORTED:
      return status::unimplemented;
    case PENGDNN_OUT_OF_MEMORY:
      return status::out_of_memory;
    default:
      return status::runtime_error;
  }
}

std::vector<int> axes_by_stride(const memory_desc_t& md) {
  const dims_t& strides = md.format_desc.blocking.strides;
  std::vector<int> order(md.ndims);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int a, int b) { return strides[a] > strides[b]; });
  return order;
}

bool problem_t::require(bool condition, const char* otherwise) {
  if (!condition && status_ == status::success) {
    status_ = status::unimplemented;
    reason_ = otherwise;
  }
  return status_ == status::success;
}

status_t problem_t::conclude(engine_t* engine) {
  if (status_ == status::success) {
    kernel_.book_scratchpad(pd_);
  } else {
    PENGDNN_LOG_REFUSAL(pd_.info(engine), reason_);
  }
  return status_;
}

int problem_t::threads() { return most_threads(); }

void problem_t::adopt(pengdnn_status status, pengdnn_op* op) {
  kernel_.op.reset(op, pengdnn_destroy);
  require(status == PENGDNN_OK, pengdnn_last_error());
  // Whatever else stopped us, another implementation may still work.
  if (status == PENGDNN_OUT_OF_MEMORY) status_ = status_of(status);
}

pengdnn_tensor problem_t::tensor(const memory_desc_t& md, sizes_t dims, sizes_t strides) {
  const memory_desc_wrapper wrapper(md);
  const auto type = type_table.find(md.data_type);
  require(pengdnn_api_version() >= PENGDNN_API_VERSION, "libpengdnn is older than its header");
  require(type != type_table.end(), "unsupported data type");
  require(!wrapper.has_runtime_dims_or_strides(), "run-time sizes or strides");
  require(!wrapper.has_zero_dim(), "empty tensor");
  if (!require(md.extra.flags == 0, "memory with compensation")) return {};
  sizes_.push_back(std::move(dims));
  const sizes_t& kept_dims = sizes_.back();
  sizes_.push_back(std::move(strides));
  return {type->second, static_cast<int>(kept_dims.size()), kept_dims.data(),
          sizes_.back().empty() ? nullptr : sizes_.back().data()};
}

pengdnn_tensor problem_t::plain_tensor(const memory_desc_t& md) {
  if (!require(memory_desc_wrapper(md).is_plain(), "layout is not plain strides")) return {};
  require(utils::array_cmp(md.dims, md.padded_dims, md.ndims), "padded layout");
  const dims_t& strides = md.format_desc.blocking.strides;
  return tensor(md, dims_of(md), {strides, strides + md.ndims});
}

pengdnn_tensor problem_t::input(int arg, const memory_desc_t& md) {
  kernel_.inputs.push_back(argument(arg, md));
  return plain_tensor(md);
}

pengdnn_tensor problem_t::input(int arg, const memory_desc_t& md, sizes_t dims, sizes_t strides) {
  kernel_.inputs.push_back(argument(arg, md));
  return tensor(md, std::move(dims), std::move(strides));
}

void problem_t::apply(pengdnn_function function, float alpha, float beta) {
  post_ops_.push_back({function, alpha, beta, {}});
}

void problem_t::apply_eltwise(alg_kind_t algorithm, float alpha, float beta) {
  const auto function = function_table.find(algorithm);
  if (!require(function != function_table.end(), "unsupported eltwise algorithm")) return;
  apply(algorithm == eltwise_relu && alpha == 0 ? PENGDNN_RELU : function->second, alpha, beta);
}

void problem_t::apply_tensor(pengdnn_function function, int arg, const memory_desc_t& md) {
  post_ops_.push_back({function, 0, 0, input(arg, md)});
}

void problem_t::apply_vector(pengdnn_function function, int arg, const memory_desc_t& md,
                             int axis) {
  if (!require(memory_desc_wrapper(md).is_plain(), "layout is not plain strides")) return;
  sizes_t dims(pd_.dst_md()->ndims - axis, 1), strides(dims.size(), 0);
  dims[0] = md.dims[0];
  strides[0] = md.format_desc.blocking.strides[0];
  post_ops_.push_back({function, 0, 0, input(arg, md, dims, strides)});
}

void problem_t::apply_scale(int arg, int mask, int axis) {
  scaled_args_.push_back(arg);
  if (!has_scale(attr_, arg) || status_ != status::success) return;
  const int actual = scale_mask(attr_, arg);
  require(actual == 0 || actual == mask, "unsupported scale mask");
  memory_desc_t md = types::zero_md();
  const dims_t length = {actual ? pd_.dst_md()->dims[axis] : 1};
  require(memory_desc_init_by_tag(md, 1, length, data_type::f32, format_tag::a) == status::success,
          "unsupported scale");
  apply_vector(arg == DNNL_ARG_DST ? PENGDNN_DIV : PENGDNN_MUL, DNNL_ARG_ATTR_SCALES | arg, md,
               axis);
}

void problem_t::apply_post_ops() {
  const memory_desc_t& dst = *pd_.dst_md();
  require(has_only_scales_and_post_ops(attr_, dst.data_type), "unsupported attribute");
  if (!require(memory_desc_wrapper(dst).is_blocking_desc(), "layout is not plain strides")) return;
  require(attr_.set_default_formats(&dst) == status::success, "unsupported post-op layout");
  for (int i = 0; i < attr_.post_ops_.len(); ++i) {
    const auto& entry = attr_.post_ops_.entry_[i];
    if (entry.is_eltwise(/* with a scale of 1 */ true)) {
      apply_eltwise(entry.eltwise.alg, entry.eltwise.alpha, entry.eltwise.beta);
    } else if (entry.is_sum(/* with any scale */ false)) {
      require(utils::one_of(entry.sum.dt, data_type::undef, dst.data_type), "sum of another type");
      apply(PENGDNN_SUM, entry.sum.scale);
    } else if (require(entry.is_binary() && function_table.count(entry.binary.alg),
                       "unsupported post-op")) {
      require(entry.binary.src1_desc.ndims == dst.ndims, "post-op operand of another rank");
      apply_tensor(function_table.at(entry.binary.alg),
                   DNNL_ARG_ATTR_MULTIPLE_POST_OP(i) | DNNL_ARG_SRC_1, entry.binary.src1_desc);
    }
  }
  apply_scale(DNNL_ARG_DST);
  require(attr_.scales_.has_default_values(scaled_args_), "unsupported scale");
  require(kernel_.inputs.size() <= kernel_t::most_inputs, "too many inputs");
}

pengdnn_output problem_t::output_as(const pengdnn_tensor& tensor) {
  apply_post_ops();
  kernel_.output = argument(DNNL_ARG_DST, *pd_.dst_md());
  return {tensor, post_ops_.data(), static_cast<int>(post_ops_.size())};
}

pengdnn_output problem_t::output() { return output_as(plain_tensor(*pd_.dst_md())); }

pengdnn_output problem_t::flat_output() {
  const memory_desc_t& dst = *pd_.dst_md();
  require(attr_.post_ops_.find(primitive_kind::binary) < 0, "binary post-op on a blocked layout");
  return output_as(tensor(dst, {memory_desc_wrapper(dst).nelems()}, {}));
}

pengdnn_packing problem_t::settle_packed(memory_desc_t& weights, const std::vector<int>& order,
                                         int n_axis) {
  pengdnn_packing packing = {0, 1, 1};
  if (status_ != status::success) return packing;
  require(pengdnn_get_packing(kernel_.op.get(), &packing) == PENGDNN_OK, pengdnn_last_error());

  blocking_desc_t blocking = {};
  for (int i = 0; i < weights.ndims; ++i) blocking.strides[order[i]] = weights.ndims - i;
  const std::pair<int, dim_t> blocks[] = {{n_axis, packing.panel_columns},
                                          {order.back(), packing.depth_group}};
  for (const auto& block : blocks) {
    if (block.second == 1) continue;
    blocking.inner_idxs[blocking.inner_nblks] = block.first;
    blocking.inner_blks[blocking.inner_nblks++] = block.second;
  }
  memory_desc_t packed = weights;
  const bool is_described =
      status_ == status::success &&
      memory_desc_init_by_blocking_desc(packed, blocking) == status::success &&
      memory_desc_wrapper(packed).size() == packing.bytes;
  if (!require(is_described, "no descriptor fits the packed weights")) return packing;
  if (weights.format_kind == format_kind::any) weights = packed;
  require(weights == packed, "weights have another layout than the packed one");
  return packing;
}

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
