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
    CHECK(fault.guard == 1 && fault.position == 5 && fault.value == -7 && fault.limit == 10);
    faults.push_back(faults.front());
    faults.erase(faults.begin());
  }
  CHECK(FaultOfThreads({{}, {}}).guard == Fault::kNone);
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
    Style style() const override { return Style::kWholeTeam; }
    void ForkAndJoin(int count, void (*work)(void*, int), void* context) override {
      requested = count - 1;
      for (int i = 0; i < count; ++i) work(context, i);
    }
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

TEST(FixedSharesStartOnTheirOwnTaskInTheirOwnScratch) {
  struct : Threads {
    int Count() const override { return 3; }
    Style style() const override { return Style::kFixedShares; }
    void ForkAndJoin(int count, void (*work)(void*, int), void* context) override {
      for (int i = count; i-- > 0;) work(context, i);
    }
  } backwards;
  char memory[3 * Phase::kScratchBytes];
  std::vector<int64_t> workers(5, -1);
  const Phase phase(5, [&](int64_t index, void* scratch, Fault& fault) {
    workers[index] = (static_cast<char*>(scratch) - memory) / Phase::kScratchBytes;
    fault.Merge({7, (index + 4) % 5, index, 0});
  });
  Tasks tasks = phase.tasks();
  tasks.scratch = memory;
  CostEstimate cost;
  CHECK(RunPhase(tasks, int64_t{1} << 40, cost, backwards).value == 1);
  CHECK(workers == std::vector<int64_t>({0, 1, 2, 2, 2}));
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
