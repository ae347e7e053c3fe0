// What matmul, inner product and the convolutions do about their operands' types and zero points.
#pragma once

#include "cpu/pengdnn/attributes.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {

// Whether a kernel multiplies these two types as they are.
inline bool has_kernel_for(data_type_t x, data_type_t weights) {
  using namespace data_type;
  return weights == s8 ? utils::one_of(x, s8, u8)
                       : x == weights && utils::one_of(x, f32, bf16, f16);
}

inline bool is_one_number(const tensor_t& tensor) { return utils::array_product(tensor.dims) == 1; }

// Whether an argument's zero point, if it has one, can be taken out of the sums afterwards.
inline bool has_common_zero_point(attributes_t& attributes, int arg) {
  return !attributes.has_zero_point(arg) || is_one_number(attributes.zero_point(arg));
}

// The slow way for any other operand: a copy in f32, less its zero point.
inline tensor_t widened(problem_t& problem, attributes_t& attributes, int arg) {
  const tensor_t x = problem.tensor(arg);
  if (!attributes.has_zero_point(arg)) return problem.as_floats(x);
  const tensor_t copy = problem.temporary_like(x);
  problem.compute(output_t(copy).then(PENGDNN_SUB, attributes.zero_point(arg)), x);
  return copy;
}

// The scales of the source and of the weights. The second vary only along the `count` axes from
// `first` on, which are the destination's `axis`.
inline void apply_layer_scales(problem_t& problem, attributes_t& attributes, output_t& output,
                               int first, int count, int axis) {
  for (const int arg : {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS}) {
    if (!attributes.has_scale(arg)) continue;
    tensor_t scale = attributes.scale(arg);
    const dim_t all = utils::array_product(scale.dims);
    const dim_t along = arg == DNNL_ARG_SRC ? 1 : utils::array_product(&scale.dims[first], count);
    problem.require(all == along, "unsupported scale");
    scale.dims = {all}, scale.strides = {1};
    output.then(PENGDNN_MUL, scale.with_axes(1, output.tensor.rank() - 1 - axis));
  }
}

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
