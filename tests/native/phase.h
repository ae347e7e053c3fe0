// A phase whose tasks are a C++ function, in place of generated code.
#pragma once

#include <functional>
#include <utility>

#include "runtime/driver.h"
#include "runtime/memory.h"

namespace pengdnn::testing {

class Phase {
 public:
  using Body = std::function<void(int64_t index, void* scratch, Fault& fault)>;
  static constexpr int64_t kScratchBytes = 64;

  Phase(int64_t count, Body body, int64_t scratch_bytes = kScratchBytes)
      : count_(count), scratch_bytes_(scratch_bytes), body_(std::move(body)) {}
  Phase(const Phase&) = delete;

  Tasks tasks() const { return {Call, &buffer_, nullptr, count_, scratch_bytes_}; }

  // With an estimate so high that every thread is asked to help.
  Fault RunShared(Threads& threads) const {
    CostEstimate cost;
    return RunPhase(tasks(), int64_t{1} << 40, cost, threads);
  }

 private:
  static void Call(void* const* buffers, const int64_t*, int64_t index, void* scratch,
                   Fault* fault) {
    (*static_cast<Body*>(buffers[0]))(index, scratch, *fault);
  }

  const int64_t count_, scratch_bytes_;
  Body body_;
  void* const buffer_ = &body_;
};

// Threads that are asked for and never turn up, so that the caller runs every task.
struct AbsentThreads final : Threads {
  int Count() const override { return 8; }
  void Lend(const std::shared_ptr<Job>& job, int helpers) noexcept override {
    last_job = job;
    requested = helpers;
  }

  std::shared_ptr<Job> last_job;
  int requested = 0;
};

}  // namespace pengdnn::testing
