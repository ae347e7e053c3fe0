#include "runtime/trials.h"

#include "check.h"

namespace pengdnn::testing {
namespace {

constexpr int64_t kWork = 100'000;
constexpr int kManyRuns = 100'000;

uint64_t fake_ticks = 0;
const Counter kCounter{[] { return fake_ticks; }, 0, 1};

// The part of `runs` that was shared, where a run takes ticks(is_shared).
template <class Ticks>
double SharedPart(Trials& trials, Ticks ticks, int runs = kManyRuns, int64_t work = kWork) {
  int shared = 0, ran = 0;
  const auto run = [&](bool is_shared) {
    fake_ticks += ticks(is_shared);
    shared += is_shared;
    ++ran;
  };
  for (int i = 0; i < runs; ++i) trials.Run(work, run, kCounter);
  CHECK(ran == runs);
  return static_cast<double>(shared) / runs;
}

int SharingWins(bool is_shared) { return is_shared ? 900 : 1000; }
int SharingLoses(bool is_shared) { return is_shared ? 1100 : 1000; }

TEST(TheSlowerWayGetsUnderOnePercentOfRunsAsConditionsChange) {
  Trials trials;
  for (const auto ticks : {SharingWins, SharingLoses, SharingWins}) {
    SharedPart(trials, ticks);
    const double part = SharedPart(trials, ticks);
    CHECK((ticks == SharingWins ? 1 - part : part) < 0.01);
  }
}

TEST(FewRunsWriteWhatAllCoresRead) {
  Trials trials;
  SharedPart(trials, SharingLoses);
  int writes = 0;
  for (int i = 0; i < kManyRuns; ++i)
    writes += Changes(trials, [&] { SharedPart(trials, SharingLoses, 1); });
  CHECK(writes > 0 && writes < kManyRuns / 30);
}

TEST(EachSizeOfRunHasItsOwnVerdict) {
  Trials trials;
  CHECK(SharedPart(trials, SharingLoses, kManyRuns, kWork / 4) < 0.1);
  CHECK(SharedPart(trials, SharingWins) > 0.9);
  CHECK(SharedPart(trials, SharingLoses, kManyRuns, kWork / 4) < 0.1);
}

TEST(AHelperIsJudgedOnceItHasWarmedUp) {
  Trials trials;
  int streak = 0;
  const auto ticks = [&](bool is_shared) {
    streak = is_shared ? streak + 1 : 0;
    return !is_shared ? 1000 : streak < 50 ? 2000 : 600;
  };
  CHECK(SharedPart(trials, ticks) > 0.95);
}

TEST(DescheduledRunsDoNotDecideATrial) {
  Trials trials;
  int run = 0;
  const auto ticks = [&](bool is_shared) {
    return is_shared && ++run % 4 == 0 ? 1'000'000 : SharingWins(is_shared);
  };
  CHECK(SharedPart(trials, ticks) > 0.95);
}

TEST(RunsThatEndWithinATickStayAlone) {
  Trials trials;
  const auto ticks = [](bool) { return 0; };
  CHECK(SharedPart(trials, ticks, kManyRuns, Sharing().never_shared_work) < 0.1);
}

TEST(TheShortestRunsAreNeverTriedShared) {
  Trials trials;
  CHECK(SharedPart(trials, SharingWins, kManyRuns, 0) == 0);
  CHECK(SharedPart(trials, SharingWins, kManyRuns, Sharing().never_shared_work - 1) == 0);
  CHECK(SharedPart(trials, SharingWins, kManyRuns, Sharing().never_shared_work) > 0.9);
}

TEST(LongRunsAreNeverTriedAlone) {
  Trials trials;
  CHECK(SharedPart(trials, SharingLoses, kManyRuns, Sharing().always_shared_work) == 1);
  CHECK(SharedPart(trials, SharingLoses, kManyRuns, -1) == 1);
  CHECK(SharedPart(trials, SharingLoses, kManyRuns, Sharing().always_shared_work - 1) < 0.1);
}

}  // namespace
}  // namespace pengdnn::testing
