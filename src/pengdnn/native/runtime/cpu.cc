#include "runtime/cpu.h"

#include <algorithm>

#if defined(__aarch64__)
#include <sys/auxv.h>
#include <sys/prctl.h>
#else
#include <cpuid.h>
#include <xmmintrin.h>
#endif

namespace pengdnn {
namespace {

#if defined(__aarch64__)

Cpu Detect() {
  const uint64_t hwcap = getauxval(AT_HWCAP);
  Cpu cpu;
  if (hwcap & HWCAP_ASIMD) cpu.features.push_back("neon");
  const int length = hwcap & HWCAP_SVE ? prctl(PR_SVE_GET_VL) : -1;
  if (length > 0) cpu.features.push_back("sve" + std::to_string(8 * (length & PR_SVE_VL_LEN_MASK)));
  if (hwcap & HWCAP_ASIMDDP) cpu.features.push_back("dotprod");
  if (hwcap & HWCAP_ASIMDHP) cpu.features.push_back("fullfp16");
  // One word stands for the NEON and the SVE form of these.
  const uint64_t hwcap2 = getauxval(AT_HWCAP2);
  if (hwcap2 & (length > 0 ? HWCAP2_SVEI8MM : HWCAP2_I8MM)) cpu.features.push_back("i8mm");
  if (hwcap2 & (length > 0 ? HWCAP2_SVEBF16 : HWCAP2_BF16)) cpu.features.push_back("bf16");
  if (hwcap & HWCAP_CPUID) {  // The kernel answers for the register.
    uint64_t midr;
    asm volatile("mrs %0, midr_el1" : "=r"(midr));
    cpu.model = (midr >> 24 & 0xff) << 12 | (midr >> 4 & 0xfff);
  }
  return cpu;
}

constexpr uint64_t kFlushBits = 1 << 24;  // FPCR.FZ

uint64_t FloatMode() {
  uint64_t mode;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}

void SetFloatMode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }

#else

Cpu Detect() {
  __builtin_cpu_init();
  Cpu cpu;
  unsigned eax = 0, ebx, ecx = 0, edx;
  __get_cpuid(1, &eax, &ebx, &ecx, &edx);
  cpu.model = eax & 0x0fff0ff0;  // Without the stepping.
  if (__builtin_cpu_supports("avx2") && (ecx & bit_FMA) && (ecx & bit_F16C)) {
    cpu.features.push_back("avx2");
  }
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq")) {
    cpu.features.push_back("avx512");
    if (__builtin_cpu_supports("avx512vnni")) cpu.features.push_back("avx512vnni");
  }
  constexpr unsigned kAvxVnni = 1 << 4, kBf16 = 1 << 5;  // Older compilers have no names for them.
  if (!__get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx)) return cpu;
  if (cpu.Has("avx2") && (eax & kAvxVnni)) cpu.features.push_back("avxvnni");
  // Only AMD's bf16 product is known to be faster than widening for FMA.
  if (cpu.Has("avx512") && (eax & kBf16) && __builtin_cpu_is("amd")) {
    cpu.features.push_back("avx512bf16");
  }
  return cpu;
}

constexpr uint64_t kFlushBits = 0x8040;  // MXCSR.FTZ and DAZ

uint64_t FloatMode() { return _mm_getcsr(); }

void SetFloatMode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }

#endif

}  // namespace

bool Cpu::Has(const std::string& feature) const {
  return std::find(features.begin(), features.end(), feature) != features.end();
}

const Cpu& Cpu::Host() {
  static const Cpu host = Detect();
  return host;
}

FlushDenormals::FlushDenormals() : saved_(FloatMode()) {
  if (~saved_ & kFlushBits) SetFloatMode(saved_ | kFlushBits);
}

FlushDenormals::~FlushDenormals() {
  if (~saved_ & kFlushBits) SetFloatMode(saved_);
}

}  // namespace pengdnn
