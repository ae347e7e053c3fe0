// Finds out whether a program's short runs are faster with other threads or without.
//
// No threshold can say. A spinning helper costs under 1 µs and a sleeping one 10, a busy pool
// sends none, and the phase that pays for waking one makes it cheap for the phases after it. So
// whole runs are timed both ways now and then. Their results are the same either way.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "runtime/cost.h"
#include "runtime/format.h"

namespace pengdnn {

class Trials {
 public:
  explicit Trials(const Sharing& sharing = {})
      : least_(sharing.never_shared_work), most_(std::min(sharing.always_shared_work, kLongest)) {}

  // Calls run(is_shared) once.
  template <class Body>
  void Run(int64_t work, Body run, const Counter& counter = Counter::Host()) {
    if (work < 0 || work >= most_) return run(true);  // A guess can overflow.
    if (work < least_) return run(false);
    Contest& contest = contests_[Magnitude(work)];
    const Turn turn = contest.NextTurn(work);
    const bool is_timed = turn.sample >= 0;
    const uint64_t start = is_timed ? counter.ticks() : 0;
    run(turn.is_shared);
    if (is_timed) contest.Record(turn, static_cast<float>(counter.ticks() - start) / work);
  }

 private:
  // A trial has too few runs of any more work to take their median.
  static constexpr int64_t kLongest = 1 << 20;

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

  const int64_t least_, most_;
  std::array<Contest, Magnitude(kLongest)> contests_;
};

}  // namespace pengdnn
