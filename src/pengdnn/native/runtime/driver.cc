#include "runtime/driver.h"

#include <algorithm>
#include <chrono>
#include <new>
#include <optional>

#include "runtime/cpu.h"
#include "runtime/memory.h"

namespace pengdnn {
namespace {

// The last task usually ends sooner than a sleeping thread would wake.
constexpr std::chrono::microseconds kSpinBeforeSleep(100);

thread_local Scratch::Kept task_scratch;

class WorkersScratch {
 public:
  WorkersScratch(const Tasks& tasks, int worker)
      : data_(tasks.scratch ? tasks.scratch + worker * tasks.scratch_bytes
                            : loan_.emplace(task_scratch, tasks.scratch_bytes).data()) {}
  char* data() const { return data_; }

 private:
  std::optional<Scratch> loan_;
  char* const data_;
};

// A team that wakes as one is left asleep by a phase that has no use for most of it, unless the
// phase outweighs waking every thread.
int HelpersFor(double cycles, int64_t tasks, const Threads& threads, const Sharing& sharing) {
  const int team = threads.Count();
  const double available = std::min<int64_t>(team, tasks);
  if (cycles < sharing.least_shared_cycles || available < 2) return 0;
  const int wanted = std::clamp(cycles / sharing.cycles_per_thread, 2.0, available);
  if (threads.style() != Threads::Style::kWholeTeam) return wanted - 1;
  const bool pays = 2 * wanted > team || cycles >= team * sharing.cycles_to_wake_thread;
  return pays ? static_cast<int>(available) - 1 : 0;
}

// Runs task `first`, and then whichever are next. Returns how many it ran.
int64_t RunFrom(int64_t first, const Tasks& tasks, std::atomic<int64_t>& next, void* scratch,
                Fault& fault) {
  const FlushDenormals flush;
  int64_t ran = 0;
  for (int64_t i = first; i < tasks.count;
       i = next.fetch_add(1, std::memory_order_relaxed), ++ran) {
    tasks.function(tasks.buffers, tasks.sizes, i, scratch, &fault);
  }
  return ran;
}

// `timed` takes worker 0's share, as a function that returns how many tasks it ran.
template <class Timer>
Fault ForkAndJoin(const Tasks& tasks, int workers, Threads& threads, Timer timed) {
  const int fixed = threads.style() == Threads::Style::kFixedShares ? workers : 1;
  const WorkersScratch first_scratch(tasks, 0);  // Here, where a failure can still be thrown.
  std::atomic<int64_t> next{fixed};
  std::mutex mutex;
  Fault lowest;
  auto work = [&](int worker) {
    Fault fault;
    if (worker == 0) {
      timed([&] { return RunFrom(0, tasks, next, first_scratch.data(), fault); });
    } else if (worker < fixed || next < tasks.count) {
      try {
        const WorkersScratch scratch(tasks, worker);
        RunFrom(worker < fixed ? worker : next++, tasks, next, scratch.data(), fault);
      } catch (const std::bad_alloc&) {
        // Nothing was claimed. A host with fixed shares gives the scratch, and never gets here.
      }
    }
    if (fault.guard == Fault::kNone) return;
    const std::lock_guard lock(mutex);
    lowest.Merge(fault);
  };
  threads.ForkAndJoin(
      workers, [](void* it, int worker) { (*static_cast<decltype(work)*>(it))(worker); }, &work);
  return lowest;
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
  Fault fault;
  const int64_t ran = RunFrom(claimed, tasks_, next_, scratch, fault);
  if (fault.guard != Fault::kNone) {
    const std::lock_guard lock(mutex_);
    fault_.Merge(fault);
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
  const WorkersScratch scratch(tasks, 0);
  const FlushDenormals flush;
  Fault fault;
  for (int64_t i = 0; i < tasks.count; ++i) {
    tasks.function(tasks.buffers, tasks.sizes, i, scratch.data(), &fault);
  }
  return fault;
}

Fault RunPhase(const Tasks& tasks, int64_t work, CostEstimate& cost, Threads& threads,
               const Sharing& sharing, const Counter& counter) {
  if (tasks.count < 2) return RunInline(tasks);
  const int helpers = HelpersFor(cost.Cycles(work), tasks.count, threads, sharing);
  const auto timed = [&](auto share) {
    const uint64_t start = counter.ticks();
    const int64_t ran = share();
    cost.Record(work, (counter.ticks() - start) * counter.cycles_per_tick * tasks.count / ran);
  };
  if (helpers == 0) {
    Fault fault;
    timed([&] { return fault = RunInline(tasks), tasks.count; });
    return fault;
  }
  if (threads.style() != Threads::Style::kQueue) {
    return ForkAndJoin(tasks, helpers + 1, threads, timed);
  }

  // Before lending: once a helper may be running, nothing here may throw.
  const Scratch scratch(task_scratch, tasks.scratch_bytes);
  const auto job = std::make_shared<Job>(tasks);
  // Always the same task, so that its weights and its part of the output stay in this core's cache.
  const int64_t first = job->Claim();
  threads.Lend(job, helpers);
  timed([&] { return job->Work(first, scratch.data()); });
  return job->Finish();
}

}  // namespace pengdnn
