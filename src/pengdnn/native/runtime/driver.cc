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

}  // namespace

void Job::Help(int worker) noexcept {
  if (worker >= reserved_ && !WantsHelp()) return;
  try {
    const WorkersScratch scratch(tasks_, worker);
    Work(worker < reserved_ ? worker : Claim(), scratch.data());
  } catch (const std::bad_alloc&) {
    // Nothing was claimed, so the others do this share. A host with fixed shares gives the scratch.
  }
}

int64_t Job::Work(int64_t claimed, void* scratch) {
  const FlushDenormals flush;
  Fault fault;
  int64_t ran = 0;
  for (int64_t i = claimed; i < tasks_.count; i = Claim(), ++ran) {
    tasks_.function(tasks_.buffers, tasks_.sizes, i, scratch, &fault);
  }
  if (fault.guard != Fault::kNone) {
    const std::lock_guard lock(mutex_);
    fault_.Merge(fault);
  }
  if (ran > 0 && unfinished_.fetch_sub(ran, std::memory_order_acq_rel) == ran && is_queued_) {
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
  const WorkersScratch scratch(tasks, 0);
  // Always the same task, so that its weights and its part of the output stay in this core's cache.
  const auto own_share = [&](Job& job) {
    const uint64_t start = counter.ticks();
    record(start, job.Work(0, scratch.data()));
  };
  if (threads.style() == Threads::Style::kQueue) {
    const auto job = std::make_shared<Job>(tasks, 1);
    threads.Lend(job, helpers);
    own_share(*job);
    return job->Finish();
  }
  Job job(tasks, threads.style() == Threads::Style::kFixedShares ? helpers + 1 : 1, false);
  auto share = [&](int worker) { worker == 0 ? own_share(job) : job.Help(worker); };
  const auto call = [](void* it, int worker) { (*static_cast<decltype(share)*>(it))(worker); };
  threads.ForkAndJoin(helpers + 1, call, &share);
  return job.Finish();
}

}  // namespace pengdnn
