#include "cpu/pengdnn/kernel.hpp"

#include <pengdnn.h>

#include <string>

#include "common/memory_tracking.hpp"
#include "cpu/pengdnn/problem.hpp"
#include "cpu/pengdnn/threads.hpp"
#include "cpu/pengdnn/versions.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {

constexpr auto scratch_key = memory_tracking::names::key_gemm_tmp_buffer;

const char* kernel_t::name() {
  static const std::string name =
      std::string("pengdnn:") + (pengdnn_target() ? pengdnn_target() : "none");
  return name.c_str();
}

void kernel_t::book_scratchpad(primitive_desc_t& pd) const {
  pd.scratchpad_registry().registrar().book<char>(scratch_key, pengdnn_scratch_bytes(op.get()));
}

status_t kernel_t::execute(const exec_ctx_t& ctx) const {
  const auto address = [&](const argument_t& argument) -> void* {
    char* start = static_cast<char*>(ctx.host_ptr(argument.arg));
    return start ? start + argument.offset : nullptr;
  };
  const void* addresses[most_inputs];
  for (size_t i = 0; i < inputs.size(); ++i) addresses[i] = address(inputs[i]);
  void* scratch = ctx.get_scratchpad_grantor().get<char>(scratch_key);
  const pengdnn_threads threads = {run_in_parallel, nullptr};
  const status_t status =
      status_of(pengdnn_run(op.get(), addresses, address(output), scratch, &threads));
  if (status != status::success) PENGDNN_LOG_ERROR(pengdnn_last_error());
  return status;
}

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
