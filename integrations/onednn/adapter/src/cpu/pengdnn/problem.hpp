// Turns memory descriptors, attributes and post-ops into pengdnn's descriptions.
#pragma once

#include <pengdnn.h>

#include <deque>
#include <vector>

#include "cpu/pengdnn/kernel.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {

using sizes_t = std::vector<dim_t>;

status_t status_of(pengdnn_status status);

// The axes from the outermost in memory to the innermost.
std::vector<int> axes_by_stride(const memory_desc_t& md);

// The first refusal sticks, and nothing is created after it. So a primitive describes itself from
// top to bottom: its inputs, then what applies before the attributes' post-ops, then its output.
class problem_t {
 public:
  problem_t(primitive_desc_t& pd, primitive_attr_t& attr, kernel_t& kernel)
      : pd_(pd), attr_(attr), kernel_(kernel) {}

  // Gives whether the problem is still ours.
  bool require(bool condition, const char* otherwise);
  // Logs a refusal, or books the scratchpad.
  status_t conclude(engine_t* engine);

  pengdnn_tensor input(int arg, const memory_desc_t& md);
  // For a layout that the library does not describe by strides.
  pengdnn_tensor input(int arg, const memory_desc_t& md, sizes_t dims, sizes_t strides = {});

  void apply(pengdnn_function function, float alpha = 0, float beta = 0);
  void apply_eltwise(alg_kind_t algorithm, float alpha, float beta);
  void apply_tensor(pengdnn_function function, int arg, const memory_desc_t& md);
  // A vector along one axis of the destination.
  void apply_vector(pengdnn_function function, int arg, const memory_desc_t& md, int axis);
  // An argument's scale, if it has any. With `mask` it is a vector along the destination's `axis`.
  void apply_scale(int arg, int mask = 0, int axis = 0);

  // Applies the attributes' post-ops and the destination's scale.
  pengdnn_output output();
  // For a dense destination of any layout, as one axis.
  pengdnn_output flat_output();

  // Calls a pengdnn_create_* function with these arguments, the threads and the kernel's place.
  template <typename create_t, typename... arguments_t>
  void create(create_t create, arguments_t... arguments) {
    if (status_ != status::success) return;
    pengdnn_op* op = nullptr;
    const pengdnn_status status = create(arguments..., threads(), &op);
    adopt(status, op);
  }

  // Makes `weights` the packed layout if it is `any`, and otherwise requires that it be that.
  // `order` has the axes of the packed weights from the outermost in, and ends with K's.
  pengdnn_packing settle_packed(memory_desc_t& weights, const std::vector<int>& order, int n_axis);

 private:
  static int threads();
  void adopt(pengdnn_status status, pengdnn_op* op);
  pengdnn_tensor tensor(const memory_desc_t& md, sizes_t dims, sizes_t strides);
  pengdnn_tensor plain_tensor(const memory_desc_t& md);
  void apply_post_ops();
  pengdnn_output output_as(const pengdnn_tensor& tensor);

  primitive_desc_t& pd_;
  primitive_attr_t& attr_;
  kernel_t& kernel_;
  status_t status_ = status::success;
  const char* reason_ = nullptr;
  std::deque<sizes_t> sizes_;  // What the descriptions point to.
  std::vector<pengdnn_post_op> post_ops_;
  std::vector<int> scaled_args_;
};

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
