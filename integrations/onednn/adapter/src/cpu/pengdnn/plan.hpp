// What a primitive executes: pengdnn operations in order, and where their tensors are.
#pragma once

#include <memory>
#include <vector>

#include "cpu/pengdnn/primitives.hpp"
#include "cpu/pengdnn/tensor.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {

struct plan_t : public executable_t, public std::enable_shared_from_this<plan_t> {
  struct place_t {
    size_t base;  // Among `args`.
    dim_t offset;
  };
  struct step_t {
    std::shared_ptr<pengdnn_op> op;
    std::vector<place_t> inputs;
    place_t output;
  };
  // Enough for the longest concat, with the plan's own memory.
  enum { most_tensors = DNNL_ARG_MULTIPLE_DST - DNNL_ARG_MULTIPLE_SRC + 8 };

  place_t place_of(const tensor_t& tensor);
  // The temporaries come first.
  size_t scratch_bytes() const { return temporary_bytes + op_bytes; }
  void book_scratchpad(primitive_desc_t& pd) const;

  status_t execute(const exec_ctx_t& ctx) const override;
  // `owner` keeps the scratch for as long as it is in use, if oneDNN does not.
  status_t execute(const exec_ctx_t& ctx, char* scratch, const std::shared_ptr<char>& owner) const;

  std::vector<int> args;
  std::vector<step_t> steps;
  std::vector<char> constants;
  size_t temporary_bytes = 0, op_bytes = 0;

 private:
  status_t run(char* const* bases, char* scratch, const pengdnn_threads* threads) const;
};

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
