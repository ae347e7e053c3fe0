// Threads of our own, for hosts that have none to lend.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>

#include "runtime/driver.h"

namespace pengdnn {

// Workers start when first needed, inherit the affinity of the process, and sleep when idle.
class Pool final : public Threads {
 public:
  // The process's pool. It is never destroyed, and a forked child gets a fresh one.
  static Pool& Shared();

  void Resize(int count);
  int Count() const override { return count_.load(std::memory_order_relaxed); }
  void Lend(const std::shared_ptr<Job>& job, int helpers) noexcept override;

 private:
  explicit Pool(int count) : count_(count) {}
  void Serve();
  // Null tells a worker that the pool has shrunk.
  std::shared_ptr<Job> NextJob();

  static Pool* shared_;
  std::atomic<int> count_;
  std::atomic<size_t> waiting_{0};  // queue_.size(), for workers to spin on without the lock.
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::shared_ptr<Job>> queue_;
  int workers_ = 0;
};

}  // namespace pengdnn
