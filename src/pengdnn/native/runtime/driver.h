// Runs one phase, on the calling thread and on whatever threads the host lends.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>

#include "runtime/cost.h"
#include "runtime/function.h"

namespace pengdnn {

struct Tasks {
  Task function;
  void* const* buffers;
  const int64_t* sizes;
  int64_t count;
  int64_t scratch_bytes;
  // The host's own, with `scratch_bytes` for each thread. Null to use what the threads keep.
  char* scratch = nullptr;
};

// A phase in flight. On a queue, helpers share its ownership, since one may turn up after the run
// has ended; it then finds no task to claim, and touches nothing of the run's.
class Job {
 public:
  // The first `reserved` tasks are for the workers with those numbers.
  explicit Job(const Tasks& tasks, int reserved = 0, bool is_queued = true)
      : tasks_(tasks),
        reserved_(reserved),
        is_queued_(is_queued),
        next_(reserved),
        unfinished_(tasks.count) {}

  // What a lent thread calls. One from a queue has no number.
  void Help(int worker = std::numeric_limits<int>::max()) noexcept;

  // Waking a thread takes the caller microseconds, so it stops once the woken have claimed it all.
  bool WantsHelp() const { return next_.load(std::memory_order_relaxed) < tasks_.count; }

  // Runs `claimed`, and then more until none is left. Returns how many it ran.
  int64_t Work(int64_t claimed, void* scratch);
  // Waits for the tasks that others have claimed. It never waits for a helper to start.
  Fault Finish();

 private:
  int64_t Claim() { return next_.fetch_add(1, std::memory_order_relaxed); }

  const Tasks tasks_;
  const int reserved_;
  const bool is_queued_;
  std::atomic<int64_t> next_, unfinished_;
  std::mutex mutex_;
  std::condition_variable finished_;
  Fault fault_;
};

// How a host lends its threads. One with a queue overrides Lend, and the others ForkAndJoin.
class Threads {
 public:
  enum class Style {
    kQueue,
    kWholeTeam,   // Sharing wakes all Count() threads and waits for them, however few are wanted.
    kFixedShares  // Worker i starts on task i, whose weights may still be in its cache.
  };

  // How many may work on a phase, the caller included.
  virtual int Count() const = 0;
  virtual Style style() const { return Style::kQueue; }
  // Has up to `helpers` other threads call job->Help(), now or later.
  virtual void Lend(const std::shared_ptr<Job>& /*job*/, int /*helpers*/) noexcept {}
  // Calls work(context, i) once for each i below `count`, and returns when all have.
  virtual void ForkAndJoin(int /*count*/, void (*)(void*, int), void* /*context*/) {}

 protected:
  ~Threads() = default;
};

Fault RunInline(const Tasks& tasks);
// With a host that forks and joins, and gives the scratch, it allocates nothing and takes no lock.
Fault RunPhase(const Tasks& tasks, int64_t work, CostEstimate& cost, Threads& threads,
               const Sharing& sharing = {}, const Counter& counter = Counter::Host());

}  // namespace pengdnn
