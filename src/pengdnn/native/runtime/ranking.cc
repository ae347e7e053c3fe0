// The heaps behind a top-k. kernels/reductions/best.py calls them from generated code.
#include <algorithm>
#include <cmath>

#include "runtime/function.h"

namespace pengdnn {
namespace {

struct Entry {
  float score;
  int64_t position;
};

struct Ranking {
  // As PyTorch chooses between its two algorithms.
  bool is_whole() const { return length < 64 * k; }
  Entry* entries() { return reinterpret_cast<Entry*>(this + 1); }

  float bar;  // No score that is worse or equal can enter. NaN while any can.
  int64_t count, k, length, has_nan;
};

// NaN is above any number. Unless the order is stable, equal scores are left to the algorithm.
// Those below are PyTorch's, step for step, so they end up where it puts them.
template <bool kIsLargest, bool kIsStable>
struct IsAhead {
  static bool CannotPass(float score, float bar) {
    return kIsLargest ? score <= bar : score >= bar;
  }
  static bool IsAbove(float a, float b) { return a > b || (std::isnan(a) && !std::isnan(b)); }

  bool operator()(const Entry& a, const Entry& b) const {
    const float high = kIsLargest ? a.score : b.score, low = kIsLargest ? b.score : a.score;
    return IsAbove(high, low) || (kIsStable && !IsAbove(low, high) && a.position < b.position);
  }
};

template <class Order>
void Offer(Ranking* ranking, const float* scores, int64_t first, int64_t count) {
  Entry* const heap = ranking->entries();
  const int64_t k = ranking->k;
  for (int64_t i = 0; i < count; ++i) {
    if (Order::CannotPass(scores[i], ranking->bar)) continue;
    const Entry entry{scores[i], first + i};
    ranking->has_nan |= std::isnan(entry.score);
    if (ranking->is_whole() || ranking->count < k) {
      heap[ranking->count++] = entry;
      if (ranking->is_whole() || ranking->count < k) continue;
      std::make_heap(heap, heap + k, Order());
    } else if (k > 0 && Order()(entry, heap[0])) {
      heap[k] = entry;
      std::pop_heap(heap, heap + k + 1, Order());
    } else {
      continue;
    }
    ranking->bar = heap[0].score;
  }
}

template <class Order>
void Finish(Ranking* ranking, float* scores, int64_t* positions) {
  Entry* const entries = ranking->entries();
  const int64_t k = ranking->k;
  if (!ranking->is_whole()) {
    std::sort_heap(entries, entries + k, Order());
  } else if (k > 0) {
    std::nth_element(entries, entries + k - 1, entries + ranking->count, Order());
    std::sort(entries, entries + k - 1, Order());
  }
  for (int64_t i = 0; i < k; ++i) scores[i] = entries[i].score, positions[i] = entries[i].position;
}

// Generated code has no outside symbols, so it gets the addresses as data.
struct Addresses {
  explicit Addresses(Reader& in) {
    bool is_largest, is_stable;
    in.Read(is_largest, is_stable);
    if (is_largest) is_stable ? Set<IsAhead<true, true>>() : Set<IsAhead<true, false>>();
    if (!is_largest) is_stable ? Set<IsAhead<false, true>>() : Set<IsAhead<false, false>>();
  }

  template <class Order>
  void Set() {
    words[0] = reinterpret_cast<intptr_t>(&Offer<Order>);
    words[1] = reinterpret_cast<intptr_t>(&Finish<Order>);
  }

  void operator()(Frame& frame) const { std::copy_n(words, 2, frame.At<int64_t>(0).items); }

  int64_t words[2];
};

const bool kRegistered = Register<Addresses>("ranking_functions");

}  // namespace
}  // namespace pengdnn
