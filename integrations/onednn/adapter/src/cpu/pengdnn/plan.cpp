#include "cpu/pengdnn/plan.hpp"

#include <algorithm>

#include "common/memory_tracking.hpp"
#include "common/verbose.hpp"
#include "cpu/pengdnn/threads.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {

constexpr auto scratch_key = memory_tracking::names::key_gemm_tmp_buffer;

plan_t::place_t plan_t::place_of(const tensor_t& tensor) {
  const size_t base = std::find(args.begin(), args.end(), tensor.arg) - args.begin();
  if (base == args.size()) args.push_back(tensor.arg);
  return {base, tensor.offset};
}

void plan_t::book_scratchpad(primitive_desc_t& pd) const {
  pd.scratchpad_registry().registrar().book<char>(scratch_key, scratch_bytes());
}

status_t plan_t::execute(const exec_ctx_t& ctx) const {
  char* scratch = scratch_bytes() ? ctx.get_scratchpad_grantor().get<char>(scratch_key) : nullptr;
  return execute(ctx, scratch, nullptr);
}

status_t plan_t::execute(const exec_ctx_t& ctx, char* scratch,
                         const std::shared_ptr<char>& owner) const {
  char* bases[most_tensors];
  for (size_t i = 0; i < args.size(); ++i) {
    bases[i] = args[i] == temporaries_arg ? scratch
               : args[i] == constants_arg ? const_cast<char*>(constants.data())
                                          : static_cast<char*>(ctx.host_ptr(args[i]));
  }
  if (!must_queue_work()) {
    const pengdnn_threads threads = {run_in_parallel, nullptr};
    return run(bases, scratch, &threads);
  }
  const std::vector<char*> kept(bases, bases + args.size());
  const auto plan = shared_from_this();
  parallel(1, [plan, kept, scratch, owner](int, int) { plan->run(kept.data(), scratch, nullptr); });
  return status::success;
}

status_t plan_t::run(char* const* bases, char* scratch, const pengdnn_threads* threads) const {
  const auto address = [&](const place_t& place) {
    return bases[place.base] ? bases[place.base] + place.offset : nullptr;
  };
  for (const step_t& step : steps) {
    const void* inputs[most_tensors];
    std::transform(step.inputs.begin(), step.inputs.end(), inputs, address);
    const pengdnn_status status = pengdnn_run(step.op.get(), inputs, address(step.output),
                                              scratch + temporary_bytes, threads);
    if (status == PENGDNN_OK) continue;
    VERROR(primitive, pengdnn, "%s", pengdnn_last_error());
    return status == PENGDNN_INVALID ? status::invalid_arguments : status::runtime_error;
  }
  return status::success;
}

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
