#include "runtime/cost.h"

#include <algorithm>
#include <cmath>
#include <fstream>

namespace pengdnn {
namespace {

// A core's rate outside these is a firmware's placeholder, or in another unit.
constexpr int64_t kSlowestKilohertz = 100'000, kFastestKilohertz = 20'000'000;

#if defined(__aarch64__)

uint64_t Ticks() {
  uint64_t ticks;
  asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
}

int64_t Hertz() {
  int64_t hertz;
  asm volatile("mrs %0, cntfrq_el0" : "=r"(hertz));
  return hertz;
}

#else

uint64_t Ticks() { return __builtin_ia32_rdtsc(); }

int64_t Hertz() { return 0; }

#endif

}  // namespace

double CyclesPerTick(int64_t counter_hertz, const std::string& sysfs) {
  int64_t core_kilohertz = 0;
  std::ifstream(sysfs + "/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq") >> core_kilohertz;
  const bool plausible = core_kilohertz >= kSlowestKilohertz && core_kilohertz <= kFastestKilohertz;
  return counter_hertz > 0 && plausible ? 1e3 * core_kilohertz / counter_hertz : 1;
}

const Counter& Counter::Host() {
  static const Counter host{Ticks, Hertz(), CyclesPerTick(Hertz())};
  return host;
}

CostEstimate::CostEstimate() {
  for (auto& estimate : cycles_per_unit_) estimate = 1;
}

double CostEstimate::Cycles(int64_t work) const {
  const double per_unit = cycles_per_unit_[Magnitude(work)].load(std::memory_order_relaxed);
  return static_cast<double>(work) * per_unit;
}

void CostEstimate::Record(int64_t work, double cycles) {
  auto& estimate = cycles_per_unit_[Magnitude(work)];
  const float old = estimate.load(std::memory_order_relaxed);
  // A thread that was descheduled reports milliseconds, so one sample may only pull so far.
  const float sample = std::min<float>(cycles / std::max<int64_t>(work, 1), 4 * old);
  // Every core reads this line, so a settled estimate is left alone.
  if (std::abs(sample - old) < old / 4) return;
  estimate.store(std::max(old + (sample - old) / 8, 1e-3f), std::memory_order_relaxed);
}

}  // namespace pengdnn
