#include "runtime/driver.h"

#include <algorithm>
#include <chrono>
#include <new>
#include <tuple>

namespace pengdnn {
namespace {

// The last task usually ends sooner than a sleeping thread would wake.
constexpr std::chrono::microseconds kSpinBeforeSleep(100);

thread_local Scratch::Kept task_scratch;

int HelpersFor(double cycles, int64_t tasks, int team, bool wakes_whole_team) {
  if (cycles < kLeastSharedCycles) return 0;
  const double available = std::min<int64_t>(team, tasks);
  const int wanted = static_cast<int>(std::clamp(cycles / kCyclesPerThread, 2.0, available));
  if (!wakes_whole_team) return wanted - 1;
  const bool pays = 2 * wanted > team || cycles >= team * kCyclesToWakeThread;
  return pays ? static_cast<int>(available) - 1 : 0;
}

}  // namespace

void Job::Help() noexcept {
  if (!WantsHelp()) return;
  try {
    const Scratch scratch(task_scratch, tasks_.scratch_bytes);
    Work(Claim(), scratch.data());
  } catch (const std::bad_alloc&) {
    // Nothing was claimed, so the other threads do this one's share.
  }
}

int64_t Job::Work(int64_t claimed, void* scratch) {
  const FlushDenormals flush;
  Fault fault;
  int64_t ran = 0;
  for (int64_t i = claimed; i < tasks_.count; i = Claim(), ++ran) {
    tasks_.function(tasks_.buffers, tasks_.sizes, i, scratch, &fault);
  }
  if (fault.site != Fault::kNone) {
    const std::lock_guard lock(mutex_);
    if (std::tie(fault.site, fault.position) < std::tie(fault_.site, fault_.position)) {
      fault_ = fault;
    }
  }
  if (ran > 0 && unfinished_.fetch_sub(ran, std::memory_order_acq_rel) == ran) {
    const std::lock_guard lock(mutex_);
    finished_.notify_one();
  }
  return ran;
}

Fault Job::Finish() {
  const auto done = [&] { return unfinished_.load(std::memory_order_acquire) == 0; };
  const auto deadline = std::chrono::steady_clock::now() + kSpinBeforeSleep;
  while (!done() && std::chrono::steady_clock::now() < deadline) Pause();
  if (!done()) {
    std::unique_lock lock(mutex_);
    finished_.wait(lock, done);
  }
  return fault_;
}

Fault RunInline(const Tasks& tasks) {
  const Scratch scratch(task_scratch, tasks.scratch_bytes);
  const FlushDenormals flush;
  Fault fault;
  for (int64_t i = 0; i < tasks.count; ++i) {
    tasks.function(tasks.buffers, tasks.sizes, i, scratch.data(), &fault);
  }
  return fault;
}

Fault RunPhase(const Tasks& tasks, int64_t work, CostEstimate& cost, Threads& threads,
               const Counter& counter) {
  const int team = threads.Count();
  if (team < 2 || tasks.count < 2) return RunInline(tasks);

  const int helpers = HelpersFor(cost.Cycles(work), tasks.count, team, threads.WakesWholeTeam());
  const auto record = [&](uint64_t start, int64_t ran) {
    cost.Record(work, (counter.ticks() - start) * counter.cycles_per_tick * tasks.count / ran);
  };
  if (helpers == 0) {
    const uint64_t start = counter.ticks();
    const Fault fault = RunInline(tasks);
    record(start, tasks.count);
    return fault;
  }

  // Before lending: once a helper may be running, nothing here may throw.
  const Scratch scratch(task_scratch, tasks.scratch_bytes);
  const auto job = std::make_shared<Job>(tasks);
  // Always the same task, so that its weights and its part of the output stay in this core's cache.
  const int64_t first = job->Claim();
  const auto own_share = [&] {
    const uint64_t start = counter.ticks();
    record(start, job->Work(first, scratch.data()));
  };
  threads.Share(job, helpers, std::cref(own_share));  // By reference, it allocates nothing.
  return job->Finish();
}

}  // namespace pengdnn
