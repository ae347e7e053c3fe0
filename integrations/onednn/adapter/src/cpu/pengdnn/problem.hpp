// Builds a primitive's plan from the C library's operations.
#pragma once

#include <deque>
#include <string>

#include "cpu/pengdnn/plan.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {

// An argument of a pengdnn_create_* function that stands for several of the operation's inputs.
template <typename value_t>
struct several_t {
  value_t value;
  std::vector<tensor_t> inputs;
};

// The first refusal sticks, and nothing is created after it. So a primitive describes itself from
// top to bottom, and need not ask in between whether it is still ours.
class problem_t {
 public:
  // Without an engine, the problem has been taken already and is never left to a rival.
  problem_t(primitive_desc_t& pd, engine_t* engine);

  bool is_ours() const { return refusal.empty(); }
  bool require(bool condition, const char* otherwise);
  // What a product of nothing gives differs between oneDNN's versions.
  void require_elements(bool is_empty) { require(!is_empty || !engine, "empty tensor"); }
  // Gives `md` a layout if it has none.
  void default_to(memory_desc_t& md, format_tag_t tag);
  // From here on, tensors that are laid out like this dense one have one axis.
  void flatten_if_blocked(const memory_desc_t& md);

  tensor_t tensor(int arg) { return tensor(arg, *pd.arg_md(arg)); }
  tensor_t tensor(int arg, const memory_desc_t& md);
  // Row-major.
  tensor_t temporary(const sizes_t& dims);
  // Of f32, with its axes in the same order in memory.
  tensor_t temporary_like(const tensor_t& tensor);
  tensor_t zeros(const sizes_t& dims);
  // Contiguous along one axis, and broadcast along the others.
  tensor_t byte_ones(data_type_t type, const sizes_t& dims, int axis);

  // Calls a pengdnn_create_* function with these arguments, and then the output.
  template <typename create_t, typename... arguments_t>
  void add(create_t create, const output_t& output, const arguments_t&... arguments) {
    if (!is_ours()) return;
    plan_t::step_t step;
    (void)std::initializer_list<int>{(note_inputs(step, arguments), 0)...};
    const pengdnn_output described = note_output(step, output);
    pengdnn_op* op = nullptr;
    const pengdnn_status status = create(in_c(arguments)..., &described, threads_, &op);
    adopt(status, op, step);
  }
  void compute(const output_t& output, const tensor_t& x) {
    add(pengdnn_create_elementwise, output, x);
  }
  // The tensor, or a copy, with the axes from one up to another as one.
  tensor_t merged(const tensor_t& tensor, int first, int end);
  tensor_t as_floats(const tensor_t& tensor);

  // These two are about the weights of the latest operation, which takes them packed.

  // Has each run pack them first. They are that one of its inputs.
  void pack_first(size_t input);
  // Makes `weights` the packed layout if it is `any`, and otherwise requires that it be that.
  // `order` has the axes of the packed weights from the outermost in, and ends with K's. They are
  // the weights of `count` such operations.
  pengdnn_packing settle_packed(memory_desc_t& weights, const std::vector<int>& order, int n_axis,
                                dim_t count = 1);

  // It lasts as long as the problem.
  const pengdnn_tensor* in_c(const tensor_t& tensor);

  primitive_desc_t& pd;
  engine_t* const engine;
  const std::shared_ptr<plan_t> plan = std::make_shared<plan_t>();
  std::string refusal;
  bool is_trial = false;  // Its sizes are made up.

 private:
  template <typename value_t>
  const value_t& in_c(const value_t& value) {
    return value;
  }
  template <typename value_t>
  const value_t& in_c(const several_t<value_t>& several) {
    return several.value;
  }

  template <typename value_t>
  void note_inputs(plan_t::step_t&, const value_t&) {}
  template <typename value_t>
  void note_inputs(plan_t::step_t& step, const several_t<value_t>& several) {
    for (const tensor_t& input : several.inputs) note_inputs(step, input);
  }
  void note_inputs(plan_t::step_t& step, const tensor_t& input) {
    step.inputs.push_back(plan->place_of(input));
  }
  pengdnn_output note_output(plan_t::step_t& step, const output_t& output);
  void adopt(pengdnn_status status, pengdnn_op* op, plan_t::step_t step);
  dim_t reserve(size_t bytes);

  const int threads_;
  const memory_desc_t* flat_ = nullptr;
  // What the descriptions in C point to.
  std::deque<std::pair<tensor_t, pengdnn_tensor>> described_;
  std::vector<pengdnn_post_op> post_ops_;
};

constexpr const char* not_plain = "layout is not plain strides";
constexpr const char* no_default_layout = "no default layout";
constexpr const char* for_training = "training needs more outputs";

inline bool is_any(const memory_desc_t& md) { return md.format_kind == format_kind::any; }
inline bool is_plain(const memory_desc_t& md) { return memory_desc_wrapper(md).is_plain(); }
inline sizes_t dims_of(const memory_desc_t& md) { return {md.dims, md.dims + md.ndims}; }

// Weights that an operation takes packed, of which only the sizes are described.
inline tensor_t packed(int arg, const memory_desc_t& md, const sizes_t& dims) {
  const dim_t item_bytes = types::data_type_size(md.data_type);
  return {arg, md.offset0 * item_bytes, md.data_type, dims, row_major(dims)};
}

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
