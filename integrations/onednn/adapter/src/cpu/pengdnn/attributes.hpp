// A primitive's scales, zero points and post-ops, as pengdnn's post-ops.
#pragma once

#include <set>

#include "cpu/pengdnn/problem.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {

// A primitive asks for the scales and zero points that it knows. `finish` refuses any others.
class attributes_t {
 public:
  explicit attributes_t(problem_t& problem);

  bool has_scale(int arg) const;
  bool has_zero_point(int arg) const;
  // They have the argument's axes, with a size of 1 where they do not vary.
  tensor_t scale(int arg);
  tensor_t zero_point(int arg);
  void apply_scale(output_t& output, int arg);

  // Appends the post-ops, and then the destination's scale and zero point.
  output_t& finish(output_t& output);

 private:
  tensor_t quantity(int kind, int arg, int mask, data_type_t type);
  void apply_post_op(output_t& output, int index);

  problem_t& problem_;
  primitive_attr_t& attr_;
  std::vector<int> scaled_;
  std::set<int> shifted_;
};

void apply_eltwise(problem_t& problem, output_t& output, alg_kind_t algorithm, float alpha,
                   float beta);
void apply_binary(problem_t& problem, output_t& output, alg_kind_t algorithm, const tensor_t& y);
// Keeps the result so far where the condition is not 0, and otherwise takes y.
void apply_select(problem_t& problem, output_t& output, const tensor_t& y,
                  const tensor_t& condition);

// For a primitive that knows no other scale or zero point than the destination's.
inline output_t finished(problem_t& problem, output_t output) {
  return attributes_t(problem).finish(output);
}

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
