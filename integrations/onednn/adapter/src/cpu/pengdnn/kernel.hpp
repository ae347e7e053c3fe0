// A pengdnn operation, with the oneDNN arguments that it reads. Descriptors' copies share it.
#pragma once

#include <memory>
#include <vector>

#include "common/primitive_desc.hpp"
#include "common/primitive_exec_types.hpp"

struct pengdnn_op;

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {

struct kernel_t {
  struct argument_t {
    int arg;
    dim_t offset;  // In bytes.
  };
  // As many as a concat can have.
  enum { most_inputs = DNNL_ARG_MULTIPLE_DST - DNNL_ARG_MULTIPLE_SRC };

  // "pengdnn:" and the target.
  static const char* name();

  void book_scratchpad(primitive_desc_t& pd) const;
  status_t execute(const exec_ctx_t& ctx) const;

  std::shared_ptr<pengdnn_op> op;
  std::vector<argument_t> inputs;
  argument_t output;
};

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
