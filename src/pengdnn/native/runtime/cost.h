// How long a phase will take, which decides whether other threads are worth waking.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>

namespace pengdnn {

struct Counter {
  uint64_t (*ticks)();
  int64_t hertz;           // 0 on x86, which does not publish it.
  double cycles_per_tick;  // 1 on x86, where the TSC ticks at about the core's rate.

  static const Counter& Host();
};

// CPU cycles per tick of a fixed-rate counter such as AArch64's CNTVCT_EL0. Without it, work on a
// 2.3 GHz core with a 100 MHz counter looks 23 times cheaper than it is and is never shared.
// It is 1 where `sysfs` does not give the core's rate, as in some containers.
double CyclesPerTick(int64_t counter_hertz, const std::string& sysfs = "/sys");

// The exponent of the greatest power of two in `count`.
constexpr int Magnitude(uint64_t count) { return 63 - __builtin_clzll(count | 1); }

// A running estimate of one phase's cycles per unit of work. The compiler's unit is its own guess
// at a cycle, so the estimate starts from 1. Races between requests lose a sample at worst.
class CostEstimate {
 public:
  CostEstimate();
  double Cycles(int64_t work) const;
  void Record(int64_t work, double cycles);

 private:
  // One for each power of two: a single row costs far more per unit than a full tile does.
  std::array<std::atomic<float>, 64> cycles_per_unit_;
};

}  // namespace pengdnn
