#include "runtime/huge_pages.h"

#include <cstdint>
#include <cstdio>
#include <fstream>
#include <numeric>
#include <string>
#include <vector>

#include "check.h"
#include "runtime/memory.h"

namespace pengdnn::testing {
namespace {

// Whether the kernel has been asked for huge pages at the address, or else has none to give.
[[maybe_unused]] bool IsAdvised(const void* address) {
  std::string line;
  std::getline(std::ifstream("/sys/kernel/mm/transparent_hugepage/enabled"), line);
  if (line.empty() || line.find("[never]") != std::string::npos) return true;
  std::ifstream maps("/proc/self/smaps");
  const uintptr_t at = reinterpret_cast<uintptr_t>(address);
  for (bool is_inside = false; std::getline(maps, line);) {
    uintptr_t start, end;
    if (std::sscanf(line.c_str(), "%lx-%lx ", &start, &end) == 2)
      is_inside = start <= at && at < end;
    if (is_inside && line.rfind("VmFlags", 0) == 0) return line.find(" hg") != std::string::npos;
  }
  return false;
}

TEST(ATableMovesToHugePagesWithItsContents) {
  std::vector<int32_t> table(5 * kHugePage / sizeof(int32_t) + 77);
  std::iota(table.begin(), table.end(), 0);
  const std::vector<int32_t> before = table;
  HugePageBudget().Move(table.data(), table.size() * sizeof table[0]);
  CHECK(table == before);
#if !defined(__aarch64__)  // QEMU does not pass the advice on.
  CHECK(IsAdvised(&table[table.size() / 2]));
#endif
}

}  // namespace
}  // namespace pengdnn::testing
