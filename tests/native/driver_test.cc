#include "runtime/driver.h"

#include <limits>
#include <thread>

#include "check.h"
#include "phase.h"

namespace pengdnn::testing {
namespace {

// Each task runs on a thread of its own, and the threads end in the order of the tasks.
Fault FaultOfThreads(const std::vector<Fault>& faults) {
  const int64_t count = faults.size();
  std::atomic<int64_t> started{0}, ended{0};
  const Phase phase(count, [&](int64_t index, void*, Fault& fault) {
    ++started;
    CHECK(Eventually([&] { return started == count && ended == index; }));
    fault = faults[index];
  });
  Job job(phase.tasks());
  std::vector<std::thread> threads(count);
  for (auto& thread : threads) {
    thread = std::thread([&] {
      job.Help();
      ++ended;
    });
  }
  const Fault fault = job.Finish();
  for (auto& thread : threads) thread.join();
  return fault;
}

bool FlushesDenormals() {
  volatile float smallest_normal = std::numeric_limits<float>::min();
  volatile float half = smallest_normal / 2;
  return half == 0;
}

TEST(LowestFaultWinsWhicheverThreadEndsFirst) {
  std::vector<Fault> faults = {{1, 5, -7, 10}, {1, 6, 11, 10}, {2, 0, 12, 3}, {}};
  for (size_t turn = 0; turn < faults.size(); ++turn) {
    const Fault fault = FaultOfThreads(faults);
    CHECK(fault.site == 1 && fault.position == 5 && fault.value == -7 && fault.limit == 10);
    faults.push_back(faults.front());
    faults.erase(faults.begin());
  }
  CHECK(FaultOfThreads({{}, {}}).site == Fault::kNone);
}

TEST(CallerNeverWaitsForAHelperToStart) {
  AbsentThreads threads;
  int ran = 0;
  const Phase phase(5, [&](int64_t, void*, Fault&) { ++ran; });
  phase.RunShared(threads);
  CHECK(ran == 5 && threads.requested == 4);
  threads.last_job->Help();
  CHECK(ran == 5);
}

TEST(CallerKeepsTheFirstTaskFromAnEagerHelper) {
  struct : Threads {
    int Count() const override { return 2; }
    void Lend(const std::shared_ptr<Job>& job, int) noexcept override {
      CHECK(job->WantsHelp());
      std::thread([&] { job->Help(); }).join();
      CHECK(!job->WantsHelp());
    }
  } eager;
  std::vector<bool> on_caller(3);
  const Phase phase(3, [&, caller = std::this_thread::get_id()](int64_t index, void*, Fault&) {
    on_caller[index] = std::this_thread::get_id() == caller;
  });
  phase.RunShared(eager);
  CHECK(on_caller == std::vector({true, false, false}));
}

TEST(ATeamThatWakesAsOneSleepsThroughAPhaseWithLittleForIt) {
  struct : Threads {
    int Count() const override { return team; }
    bool WakesWholeTeam() const override { return true; }
    void Lend(const std::shared_ptr<Job>&, int helpers) noexcept override { requested = helpers; }
    int team, requested;
  } threads;
  const auto helpers = [&](int team, int64_t tasks, int64_t cycles) {
    threads.team = team, threads.requested = 0;
    int64_t ran = 0;
    CostEstimate cost;
    RunPhase(Phase(tasks, [&](int64_t, void*, Fault&) { ++ran; }).tasks(), cycles, cost, threads);
    CHECK(ran == tasks);
    return threads.requested;
  };
  CHECK(helpers(64, 3, 1'000'000) == 0);
  CHECK(helpers(64, 64, 100'000) == 0);
  CHECK(helpers(64, 64, 600'000) == 63);
  CHECK(helpers(64, 3, 100'000'000) == 2);
  CHECK(helpers(2, 2, 10'000) == 1);
}

TEST(OnlyTasksFlushDenormals) {
  int flushing = 0;
  const Phase phase(2, [&](int64_t, void*, Fault&) { flushing += FlushesDenormals(); });
  AbsentThreads threads;
  RunInline(phase.tasks());
  CHECK(flushing == 2 && !FlushesDenormals());
  phase.RunShared(threads);
  CHECK(flushing == 4 && !FlushesDenormals());
}

}  // namespace
}  // namespace pengdnn::testing
