// Pools may run other work on the thread that called them: a helper, or a whole other request.
#include <cstring>

#include "check.h"
#include "phase.h"

namespace pengdnn::testing {
namespace {

// On both sides of the most that a thread keeps.
constexpr int64_t kSizes[] = {64, 1 << 20, 17 << 20};

struct InlineThreads final : Threads {
  int Count() const override { return 2; }
  void Lend(const std::shared_ptr<Job>& job, int) noexcept override { job->Help(); }
};

TEST(AHelperOnTheCallersThreadLeavesItsScratch) {
  for (const int64_t bytes : kSizes) {
    int ran = 0;
    const auto fill = [&](int64_t, void* scratch, Fault&) {
      CHECK(scratch);
      std::memset(scratch, ++ran, bytes);
    };
    InlineThreads threads;
    Phase(3, fill, bytes).RunShared(threads);
    CHECK(ran == 3);
  }
}

TEST(ALoanKeepsItsBytesThroughLoansInsideIt) {
  Scratch::Kept kept;
  for (const int64_t bytes : kSizes) {
    const Scratch outer(kept, bytes);
    char* const data = outer.data();
    std::memset(data, 1, bytes);
    for (const int64_t inner_bytes : kSizes) {
      std::memset(Scratch(kept, inner_bytes).data(), 2, inner_bytes);
      CHECK(outer.data() == data && data[0] == 1 && data[bytes - 1] == 1);
    }
  }
}

TEST(OnlyModestLoansAreKeptForTheNext) {
  Scratch::Kept kept;
  const auto loans_so_far = [&](int64_t bytes) {
    const Scratch outer(kept, bytes), inner(kept, bytes);
    return std::pair<int, int>(outer.data()[0]++, inner.data()[0]++);
  };
  CHECK(loans_so_far(64) == std::pair(0, 0));
  CHECK(loans_so_far(64) == std::pair(1, 1));
  loans_so_far(17 << 20);
  CHECK(loans_so_far(64) == std::pair(0, 0));
}

}  // namespace
}  // namespace pengdnn::testing
