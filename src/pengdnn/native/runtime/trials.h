// Finds out whether a program's short runs are faster with other threads or without.
//
// No threshold can say. A spinning helper costs under 1 µs and a sleeping one 10, a busy pool
// sends none, and the phase that pays for waking one makes it cheap for the phases after it. So
// whole runs are timed both ways now and then. Their results are the same either way.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "runtime/cost.h"

namespace pengdnn {

class Trials {
 public:
  // A run with less work ends before a helper could start, and would feel the cost of counting.
  static constexpr int64_t kNeverShared = 1 << 11;
  // A run with this much work repays any wake-up, and trying it alone would show in tail latency.
  static constexpr int64_t kAlwaysShared = 1 << 19;

  // Calls run(is_shared) once.
  template <class Body>
  void Run(int64_t work, Body run, const Counter& counter = Counter::Host()) {
    if (work < 0 || work >= kAlwaysShared) return run(true);  // A guess can overflow.
    if (work < kNeverShared) return run(false);
    Contest& contest = contests_[Magnitude(work)];
    const Turn turn = contest.NextTurn(work);
    const bool is_timed = turn.sample >= 0;
    const uint64_t start = is_timed ? counter.ticks() : 0;
    run(turn.is_shared);
    if (is_timed) contest.Record(turn, static_cast<float>(counter.ticks() - start) / work);
  }

 private:
  struct Turn {
    bool is_shared;
    int sample;  // Negative if the run is not timed.
  };

  // Concurrent runs may lose a count or a sample, which at worst picks the slower way for a while.
  class Contest {
   public:
    Turn NextTurn(int64_t work);
    void Record(Turn turn, float ticks_per_unit);

   private:
    static constexpr int kSamples = 9;
    using Samples = std::array<std::atomic<float>, kSamples>;
    static float Median(const Samples& samples);

    std::atomic<uint64_t> runs_{0};
    std::atomic<float> speed_up_{0};  // Of sharing. 0 until the first trial ends.
    Samples shared_{}, alone_{};
  };

  std::array<Contest, Magnitude(kAlwaysShared)> contests_;
};

}  // namespace pengdnn
