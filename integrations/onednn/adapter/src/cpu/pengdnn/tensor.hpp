// Strided views of oneDNN's arguments, and results with the post-ops that lead to them.
#pragma once

#include <pengdnn.h>

#include <vector>

#include "common/c_types_map.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {

using sizes_t = std::vector<dim_t>;

// Stand-ins for an argument's number, for memory that is the plan's own.
enum { temporaries_arg = -1, constants_arg = -2 };

struct tensor_t {
  int arg;
  dim_t offset;  // In bytes.
  data_type_t type;
  sizes_t dims, strides;

  int rank() const { return static_cast<int>(dims.size()); }
  // From the outermost in memory to the innermost.
  std::vector<int> axes_by_stride() const;

  tensor_t slice(int axis, dim_t start, dim_t length) const;
  // Without the axis.
  tensor_t at(int axis, dim_t index) const;
  tensor_t transposed(const std::vector<int>& order) const;
  // With so many more axes of size 1, from this one on.
  tensor_t with_axes(int axis, int count = 1) const;
  tensor_t broadcast(const sizes_t& to) const;
  // Makes the axes from one up to another into one, or returns false if the strides forbid it.
  bool merge(int first, int end);
};

sizes_t row_major(const sizes_t& dims);
std::vector<int> in_order(int count);

struct post_op_t {
  pengdnn_function function;
  float alpha, beta;
  tensor_t operand;
};

struct output_t {
  output_t(tensor_t tensor) : tensor(std::move(tensor)) {}

  output_t& then(pengdnn_function function, float alpha = 0, float beta = 0) {
    post_ops.push_back({function, alpha, beta, {}});
    return *this;
  }
  output_t& then(pengdnn_function function, tensor_t operand, float alpha = 0) {
    post_ops.push_back({function, alpha, 0, std::move(operand)});
    return *this;
  }

  tensor_t tensor;
  std::vector<post_op_t> post_ops;
};

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
