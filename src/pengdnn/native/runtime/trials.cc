#include "runtime/trials.h"

#include <algorithm>

namespace pengdnn {
namespace {

// A trial is a leg of shared runs and then a leg of runs alone, and only the end of each is timed:
// a core that was idle takes about 3 ms to reach its full speed. These are exponents of two.
constexpr int kWorkInLeg = 23, kMostRunsInLeg = 10;
// The gaps between trials double up to this many legs, so the slower way gets under 1% of the runs.
constexpr uint64_t kLongestGap = 128;

// True for one call in 2 ** bits. Golden-ratio steps keep that so for programs that take turns.
bool IsOneIn(int bits) {
  thread_local uint64_t phase = 0;
  return (phase += 0x9e3779b97f4a7c15) >> (64 - bits) == 0;
}

}  // namespace

Trials::Turn Trials::Contest::NextTurn(int64_t work) {
  const int leg_bits = std::min(kWorkInLeg - Magnitude(work), kMostRunsInLeg);
  const uint64_t run = runs_.load(std::memory_order_relaxed), leg = run >> leg_bits;
  const uint64_t gap = std::clamp(uint64_t{1} << Magnitude(leg), uint64_t{2}, kLongestGap);
  const uint64_t leg_of_trial = leg & (gap - 1);
  if (leg_of_trial > 1) {
    // Every core reads this line, so between trials one run counts for its whole leg.
    if (IsOneIn(leg_bits)) runs_.store((leg + 1) << leg_bits, std::memory_order_relaxed);
    return {speed_up_.load(std::memory_order_relaxed) > 1, -1};
  }
  runs_.store(run + 1, std::memory_order_relaxed);  // A locked add would show in a short run.
  const uint64_t runs_left = ((leg + 1) << leg_bits) - run;
  return {leg_of_trial == 0, kSamples - static_cast<int>(runs_left)};
}

void Trials::Contest::Record(Turn turn, float ticks_per_unit) {
  (turn.is_shared ? shared_ : alone_)[turn.sample].store(ticks_per_unit, std::memory_order_relaxed);
  if (turn.is_shared || turn.sample < kSamples - 1) return;
  const float shared = Median(shared_), alone = Median(alone_);
  // A run that is over within a tick has nothing to share.
  const float speed_up = shared > 0 && alone > 0 ? alone / shared : 1;
  const float old = speed_up_.load(std::memory_order_relaxed);
  speed_up_.store(old > 0 ? (old + speed_up) / 2 : speed_up, std::memory_order_relaxed);
}

float Trials::Contest::Median(const Samples& samples) {
  std::array<float, kSamples> sorted;
  std::copy(samples.begin(), samples.end(), sorted.begin());
  std::sort(sorted.begin(), sorted.end());
  return sorted[kSamples / 2];
}

}  // namespace pengdnn
