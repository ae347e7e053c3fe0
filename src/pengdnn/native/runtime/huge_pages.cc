#include "runtime/huge_pages.h"

#include <sys/mman.h>

#include <cstdint>
#include <fstream>
#include <string>

#include "runtime/memory.h"

namespace pengdnn {
namespace {

constexpr int kCollapse = 25;  // MADV_COLLAPSE, which Linux has from 6.1 on.

// A collapse does not heed the setting by itself.
bool AreAllowed() {
  std::string setting;
  std::getline(std::ifstream("/sys/kernel/mm/transparent_hugepage/enabled"), setting);
  return !setting.empty() && setting.find("[never]") == std::string::npos;
}

}  // namespace

void HugePageBudget::Move(const void* table, size_t bytes) const {
  static const bool are_allowed = AreAllowed();
  if (!are_allowed || bytes < kHugeFrom) return;
  const uintptr_t start = reinterpret_cast<uintptr_t>(table), end = start + bytes;
  const uintptr_t first = (start + kHugePage - 1) & -kHugePage, last = end & -kHugePage;
  if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
  // The ends too, with their neighbours, which are most often other tables.
  for (uintptr_t at = start & -kHugePage; at < end && Clock::now() < deadline_; at += kHugePage) {
    madvise(reinterpret_cast<void*>(at), kHugePage, kCollapse);
  }
}

}  // namespace pengdnn
