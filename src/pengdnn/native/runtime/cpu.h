// What this CPU can run, and its floating-point mode.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace pengdnn {

struct Cpu {
  // In the words of the target records. An SVE length is a feature of its own ("sve256"), since
  // code for one length is silently wrong on any other.
  std::vector<std::string> features;
  // MIDR's implementer << 12 | part, or CPUID's family and model, or 0. It picks a tuning and never
  // permits an instruction.
  int64_t model = 0;

  bool Has(const std::string& feature) const;
  static const Cpu& Host();
};

// Treats denormals as zero on this thread while in scope: some CPUs take 100 cycles over each.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;

 private:
  uint64_t saved_;
};

// Tells the core that this thread is spinning.
inline void Pause() {
#if defined(__aarch64__)
  asm volatile("isb");  // `yield` does nothing on cores without SMT.
#else
  __builtin_ia32_pause();
#endif
}

}  // namespace pengdnn
