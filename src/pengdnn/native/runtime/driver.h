// Runs one phase, on the calling thread and on whatever threads the host lends.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

#include "runtime/cost.h"
#include "runtime/program.h"

namespace pengdnn {

struct Tasks {
  Task function;
  void* const* buffers;
  const int64_t* sizes;
  int64_t count;
  int64_t scratch_bytes;
};

// A phase in flight. Helpers share its ownership, since one may turn up after the run has ended;
// it then finds no task to claim, and touches nothing of the run's.
class Job {
 public:
  explicit Job(const Tasks& tasks) : tasks_(tasks), unfinished_(tasks.count) {}

  // What a lent thread calls.
  void Help() noexcept;

  // Waking a thread takes the caller microseconds, so it stops once the woken have claimed it all.
  bool WantsHelp() const { return next_.load(std::memory_order_relaxed) < tasks_.count; }

  // The next task's index, which is past the last if none is left.
  int64_t Claim() { return next_.fetch_add(1, std::memory_order_relaxed); }
  // Runs `claimed`, and then more until none is left. Returns how many it ran.
  int64_t Work(int64_t claimed, void* scratch);
  // Waits for the tasks that others have claimed. It never waits for a helper to start.
  Fault Finish();

 private:
  const Tasks tasks_;
  std::atomic<int64_t> next_{0};
  std::atomic<int64_t> unfinished_;
  std::mutex mutex_;
  std::condition_variable finished_;
  Fault fault_;
};

// How a host lends its threads. One with a queue overrides Lend, and a fork-join one Share.
class Threads {
 public:
  // How many may work on a phase, the caller included.
  virtual int Count() const = 0;
  // Whether sharing wakes all Count() threads and waits for them, however few are asked for.
  virtual bool WakesWholeTeam() const { return false; }
  // Has up to `helpers` other threads call job->Help(), now or later.
  virtual void Lend(const std::shared_ptr<Job>& /*job*/, int /*helpers*/) noexcept {}
  // Runs `own_share` once, on this thread, while up to `helpers` others call job->Help().
  virtual void Share(const std::shared_ptr<Job>& job, int helpers,
                     const std::function<void()>& own_share) noexcept {
    Lend(job, helpers);
    own_share();
  }

 protected:
  ~Threads() = default;
};

// A phase whose estimated cost is below this runs inline. Swept on two cores of AMD Zen 3.
constexpr double kLeastSharedCycles = 6000;
// Beyond two, it gets a thread for each of these. Twice TensorFlow's figure, and not measured.
constexpr double kCyclesPerThread = 16000;
// A team that wakes as one is left asleep by a phase that has no use for most of it, unless the
// phase outweighs waking every thread. That takes about 10 microseconds for each.
constexpr double kCyclesToWakeThread = 30000;

Fault RunInline(const Tasks& tasks);
Fault RunPhase(const Tasks& tasks, int64_t work, CostEstimate& cost, Threads& threads,
               const Counter& counter = Counter::Host());

}  // namespace pengdnn
