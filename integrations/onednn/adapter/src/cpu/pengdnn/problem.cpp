#include "cpu/pengdnn/problem.hpp"

#include <map>

#include "common/dnnl_thread.hpp"
#include "common/memory_desc_wrapper.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {
namespace {

constexpr size_t cache_line = 64;

const std::map<data_type_t, pengdnn_type> type_table = {
    {data_type::f32, PENGDNN_F32}, {data_type::bf16, PENGDNN_BF16}, {data_type::f16, PENGDNN_F16},
    {data_type::s32, PENGDNN_S32}, {data_type::s8, PENGDNN_S8},     {data_type::u8, PENGDNN_U8}};

}  // namespace

problem_t::problem_t(primitive_desc_t& pd, engine_t* engine)
    : pd(pd), engine(engine), threads_(dnnl_get_max_threads()) {
  require(pengdnn_api_version() >= PENGDNN_API_VERSION, "libpengdnn is older than its header");
}

bool problem_t::require(bool condition, const char* otherwise) {
  if (!condition && is_ours()) refusal = otherwise;
  return is_ours();
}

void problem_t::default_to(memory_desc_t& md, format_tag_t tag) {
  if (is_any(md)) require(memory_desc_init_by_tag(md, tag) == status::success, no_default_layout);
}

void problem_t::flatten_if_blocked(const memory_desc_t& md) {
  const memory_desc_wrapper layout(md);
  if (layout.is_blocking_desc() && !layout.is_plain() && layout.is_dense()) flat_ = &md;
}

// What is refused still has its sizes, so that views of it can be made.
tensor_t problem_t::tensor(int arg, const memory_desc_t& md) {
  const memory_desc_wrapper layout(md);
  tensor_t result = {arg, 0, data_type::f32, dims_of(md), sizes_t(md.ndims, 0)};
  require(type_table.count(md.data_type), "unsupported data type");
  require(md.extra.flags == 0, "memory with compensation");
  require(layout.is_blocking_desc(), not_plain);
  if (flat_) result.dims = {layout.nelems()}, result.strides = {1};
  if (!is_ours()) return result;

  result.type = md.data_type;
  result.offset = md.offset0 * static_cast<dim_t>(layout.data_type_size());
  if (flat_) {
    require(layout.nelems() == 1 || layout.similar_to(*flat_, true, false), not_plain);
  } else if (require(layout.is_plain(), not_plain)) {
    require(utils::array_cmp(md.dims, md.padded_dims, md.ndims), "padded layout");
    result.strides.assign(layout.strides(), layout.strides() + md.ndims);
  }
  return result;
}

dim_t problem_t::reserve(size_t bytes) {
  const dim_t start = plan->temporary_bytes;
  plan->temporary_bytes += utils::rnd_up(bytes, cache_line);
  return start;
}

tensor_t problem_t::temporary(const sizes_t& dims) {
  const dim_t start = reserve(utils::array_product(dims) * sizeof(float));
  return {temporaries_arg, start, data_type::f32, dims, row_major(dims)};
}

tensor_t problem_t::temporary_like(const tensor_t& tensor) {
  const std::vector<int> order = tensor.axes_by_stride();
  std::vector<int> back(order.size());
  for (int i = 0; i < tensor.rank(); ++i) back[order[i]] = i;
  return temporary(tensor.transposed(order).dims).transposed(back);
}

tensor_t problem_t::zeros(const sizes_t& dims) {
  const dim_t start = utils::rnd_up(plan->constants.size(), sizeof(float));
  plan->constants.resize(start + sizeof(float), 0);
  return {constants_arg, start, data_type::f32, dims, sizes_t(dims.size(), 0)};
}

tensor_t problem_t::byte_ones(data_type_t type, const sizes_t& dims, int axis) {
  const dim_t start = plan->constants.size();
  plan->constants.resize(start + dims[axis], 1);
  sizes_t strides(dims.size(), 0);
  strides[axis] = 1;
  return {constants_arg, start, type, dims, strides};
}

tensor_t problem_t::merged(const tensor_t& tensor, int first, int end) {
  tensor_t result = tensor;
  if (result.merge(first, end)) return result;
  result = temporary(tensor.dims);
  result.type = tensor.type;
  compute(result, tensor);
  result.merge(first, end);
  return result;
}

tensor_t problem_t::as_floats(const tensor_t& tensor) {
  if (tensor.type == data_type::f32) return tensor;
  const tensor_t copy = temporary_like(tensor);
  compute(copy, tensor);
  return copy;
}

const pengdnn_tensor* problem_t::in_c(const tensor_t& tensor) {
  described_.emplace_back(tensor, pengdnn_tensor());
  const tensor_t& kept = described_.back().first;
  const auto type = type_table.find(kept.type);
  if (require(type != type_table.end(), "unsupported data type")) {
    described_.back().second = {type->second, kept.rank(), kept.dims.data(), kept.strides.data()};
  }
  return &described_.back().second;
}

pengdnn_output problem_t::note_output(plan_t::step_t& step, const output_t& output) {
  post_ops_.clear();
  for (const post_op_t& post_op : output.post_ops) {
    post_ops_.push_back({post_op.function, post_op.alpha, post_op.beta, {}});
    if (post_op.function < PENGDNN_ADD) continue;
    post_ops_.back().operand = *in_c(post_op.operand);
    note_inputs(step, post_op.operand);
  }
  step.output = plan->place_of(output.tensor);
  return {*in_c(output.tensor), post_ops_.data(), static_cast<int>(post_ops_.size())};
}

// Whatever stopped us, another implementation may still work.
void problem_t::adopt(pengdnn_status status, pengdnn_op* op, plan_t::step_t step) {
  step.op.reset(op, pengdnn_destroy);
  require(status == PENGDNN_OK, pengdnn_last_error());
  require(std::max(step.inputs.size(), plan->args.size()) <= plan_t::most_tensors,
          "too many inputs");
  plan->op_bytes = std::max(plan->op_bytes, pengdnn_scratch_bytes(op));
  plan->steps.push_back(std::move(step));
}

void problem_t::pack_first(size_t input) {
  if (!is_ours()) return;
  plan_t::step_t user = plan->steps.back(), packer;
  plan->steps.pop_back();
  pengdnn_packing packing = {};
  pengdnn_get_packing(user.op.get(), &packing);
  packer.inputs = {user.inputs[input]};
  packer.output = user.inputs[input] =
      plan->place_of({temporaries_arg, reserve(packing.bytes), {}, {}, {}});
  pengdnn_op* op = nullptr;
  const pengdnn_status status = pengdnn_create_packer(user.op.get(), threads_, &op);
  adopt(status, op, packer);
  plan->steps.push_back(user);
}

pengdnn_packing problem_t::settle_packed(memory_desc_t& weights, const std::vector<int>& order,
                                         int n_axis, dim_t count) {
  pengdnn_packing packing = {0, 1, 1};
  if (!is_ours()) return packing;
  require(pengdnn_get_packing(plan->steps.back().op.get(), &packing) == PENGDNN_OK,
          pengdnn_last_error());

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
      is_ours() && memory_desc_init_by_blocking_desc(packed, blocking) == status::success &&
      memory_desc_wrapper(packed).size() == count * packing.bytes;
  if (!require(is_described, "no descriptor fits the packed weights")) return packing;
  if (weights.format_kind == format_kind::any) weights = packed;
  require(weights == packed, "weights have another layout than the packed one");
  return packing;
}

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
