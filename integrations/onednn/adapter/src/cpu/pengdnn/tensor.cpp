#include "cpu/pengdnn/tensor.hpp"

#include <algorithm>
#include <numeric>

#include "common/type_helpers.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {

sizes_t row_major(const sizes_t& dims) {
  sizes_t strides(dims.size(), 1);
  for (size_t axis = dims.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * dims[axis];
  return strides;
}

std::vector<int> in_order(int count) {
  std::vector<int> axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

std::vector<int> tensor_t::axes_by_stride() const {
  std::vector<int> order = in_order(rank());
  std::stable_sort(order.begin(), order.end(),
                   [&](int a, int b) { return strides[a] > strides[b]; });
  return order;
}

tensor_t tensor_t::slice(int axis, dim_t start, dim_t length) const {
  tensor_t part = *this;
  part.offset += start * strides[axis] * static_cast<dim_t>(types::data_type_size(type));
  part.dims[axis] = length;
  return part;
}

tensor_t tensor_t::at(int axis, dim_t index) const {
  tensor_t part = slice(axis, index, 1);
  for (sizes_t* sizes : {&part.dims, &part.strides}) sizes->erase(sizes->begin() + axis);
  return part;
}

tensor_t tensor_t::transposed(const std::vector<int>& order) const {
  tensor_t turned = *this;
  for (int i = 0; i < rank(); ++i)
    turned.dims[i] = dims[order[i]], turned.strides[i] = strides[order[i]];
  return turned;
}

tensor_t tensor_t::with_axes(int axis, int count) const {
  tensor_t wider = *this;
  wider.dims.insert(wider.dims.begin() + axis, count, 1);
  wider.strides.insert(wider.strides.begin() + axis, count, 0);
  return wider;
}

tensor_t tensor_t::broadcast(const sizes_t& to) const {
  tensor_t spread = *this;
  for (int i = 0; i < rank(); ++i) {
    if (dims[i] == 1) spread.dims[i] = to[i], spread.strides[i] = 0;
  }
  return spread;
}

bool tensor_t::merge(int first, int end) {
  dim_t size = 1, step = 1;
  for (int axis = end; axis-- > first; size *= dims[axis]) {
    if (size == 1) step = strides[axis];
    if (dims[axis] > 1 && strides[axis] != step * size) return false;
  }
  for (sizes_t* sizes : {&dims, &strides})
    sizes->erase(sizes->begin() + first + 1, sizes->begin() + end);
  dims[first] = size, strides[first] = step;
  return true;
}

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
