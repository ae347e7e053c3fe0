// Moves tables that a host has allocated onto huge pages, since each lookup would miss the TLB.
#pragma once

#include <chrono>
#include <cstddef>

namespace pengdnn {

// The kernel copies the memory to move it. What the time does not reach is left to its own daemon.
class HugePageBudget {
 public:
  // It changes no address and no content, and does nothing where the system has huge pages off.
  void Move(const void* table, size_t bytes) const;

 private:
  using Clock = std::chrono::steady_clock;

  const Clock::time_point deadline_ = Clock::now() + std::chrono::milliseconds(250);
};

}  // namespace pengdnn
