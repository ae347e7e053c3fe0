// Lends oneDNN's threads to pengdnn, whichever runtime they come from.
#pragma once

#include <algorithm>

#include "common/dnnl_thread.hpp"
#include "cpu/pengdnn/versions.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {

// Whether earlier primitives may still be running, so that this one has to be a task after them.
inline bool must_queue_work() {
#if DNNL_CPU_THREADING_RUNTIME == DNNL_RUNTIME_THREADPOOL
  const auto* pool = threadpool_utils::get_active_threadpool();
  return parallel_may_not_wait && pool &&
         (pool->get_flags() & threadpool_interop::threadpool_iface::ASYNCHRONOUS);
#else
  return false;
#endif
}

// A run may find fewer threads than the primitive was made for: inside an OpenMP region, or on a
// stream with a smaller threadpool. Each then does several shares.
inline void run_in_parallel(void*, int count, void (*work)(void*, int), void* job) {
  const struct {
    int count;
    void (*work)(void*, int);
    void* job;
  } shares = {count, work, job};
  // One capture, which std::function holds without allocating.
  parallel(std::min(count, dnnl_get_current_num_threads()), [&shares](int thread, int threads) {
    for (int i = thread; i < shares.count; i += threads) shares.work(shares.job, i);
  });
}

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
