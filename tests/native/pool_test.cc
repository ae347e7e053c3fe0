#include "hosts/pool.h"

#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <filesystem>
#include <set>
#include <thread>

#include "check.h"
#include "phase.h"

namespace pengdnn::testing {
namespace {

int64_t ThreadsInProcess() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

// ThreadSanitizer starts a thread of its own along with a process's first.
int64_t ThreadsBeforeThePool() {
  std::thread(pause).detach();
  return ThreadsInProcess();
}

// Returns only if `count` threads are inside a task at the same time, each with its own scratch.
void Meet(size_t count) {
  std::vector<void*> scratches(count);
  std::atomic<size_t> arrived{0};
  const Phase phase(count, [&](int64_t index, void* scratch, Fault&) {
    scratches[index] = scratch;
    ++arrived;
    CHECK(Eventually([&] { return arrived == count; }));
  });
  phase.RunShared(Pool::Shared());
  CHECK(std::set(scratches.begin(), scratches.end()).size() == count);
}

TEST(PoolLendsAllOfItsThreadsAndNoMore) {
  const int64_t before = ThreadsBeforeThePool();
  Pool::Shared().Resize(4);
  CHECK(ThreadsInProcess() == before);
  for (int i = 0; i < 5; ++i) Meet(4);
  CHECK(ThreadsInProcess() == before + 3);
}

TEST(PoolRunsEachTaskOnceForConcurrentCallers) {
  Pool::Shared().Resize(3);
  std::vector<std::thread> callers(4);
  for (auto& caller : callers) {
    caller = std::thread([] {
      for (int count = 1; count <= 200; ++count) {
        std::vector<int> runs(count);
        const Phase phase(count, [&](int64_t index, void*, Fault&) {
          std::this_thread::yield();  // So that threads interleave on a single core too.
          ++runs[index];
        });
        phase.RunShared(Pool::Shared());
        CHECK(std::count(runs.begin(), runs.end(), 1) == count);
      }
    });
  }
  for (auto& caller : callers) caller.join();
}

TEST(PoolShrinksAndGrowsAgain) {
  const int64_t before = ThreadsBeforeThePool();
  Pool::Shared().Resize(4);
  Meet(4);
  Pool::Shared().Resize(2);
  CHECK(Eventually([&] { return ThreadsInProcess() == before + 1; }));
  Meet(2);
  Pool::Shared().Resize(3);
  Meet(3);
}

TEST(IdlePoolUsesNoCpu) {
  Pool::Shared().Resize(4);
  Meet(4);
  CHECK(Eventually([] {
    const std::clock_t start = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    return std::clock() - start < CLOCKS_PER_SEC / 500;
  }));
}

}  // namespace
}  // namespace pengdnn::testing
