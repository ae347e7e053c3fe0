// Every way to pick one item from each of a row's columns. ir/ops/crosses.py has the details.
#include <vector>

#include "features/encoder.h"
#include "features/joining.h"

namespace pengdnn {
namespace {

// The step by which TensorFlow's crosses take in a further fingerprint.
uint64_t Mixed(uint64_t state, uint64_t next) {
  constexpr uint64_t kMultiplier = 0xc6a4a7935bd1e995;
  const auto folded = [](uint64_t x) { return x ^ x >> 47; };
  state ^= kMultiplier ^ folded(next * kMultiplier) * kMultiplier;
  return folded(folded(state * kMultiplier) * kMultiplier);
}

struct Cross {
  static constexpr size_t kMostColumns = 32;
  static constexpr int64_t kMostInRow = int64_t{1} << 31;

  explicit Cross(Reader& in) {
    int64_t divisor;
    in.Read(widths, is_hashed, has_seed, seed, divisor, separator, misfit);
    if (widths.empty() || widths.size() > kMostColumns) Damaged();
    buckets = Modulus(divisor);
    is_dense = std::all_of(widths.begin(), widths.end(), [](int64_t w) { return w >= 0; });
  }

  void operator()(Frame& frame) const {
    const size_t n = widths.size();
    const int64_t* operands[kMostColumns];
    for (size_t c = 0; c < n; ++c) operands[c] = frame.At<const int64_t>(c + 1).items;
    int64_t* const out = frame.At<int64_t>(0).items;
    const auto [first, end] = frame.Share(frame.call.sizes[0].In(frame.sizes));
    for (int64_t row = first; row < end; ++row) {
      List<const int64_t> columns[kMostColumns];
      int64_t picks[kMostColumns], count = 1;
      for (size_t c = 0; c < n; ++c) {
        columns[c] = widths[c] < 0 ? reinterpret_cast<const List<const int64_t>*>(operands[c])[row]
                                   : List<const int64_t>{operands[c] + row * widths[c], widths[c]};
        picks[c] = 0;
        count = std::min(count * columns[c].count, kMostInRow);
      }
      if (count == kMostInRow) return frame.Fail(misfit, row);
      const List<int64_t> crosses{is_dense ? out + row * count : frame.heap.Take<int64_t>(count),
                                  count};
      if (!is_dense) reinterpret_cast<List<int64_t>*>(out)[row] = crosses;
      for (int64_t& cross : crosses) {
        cross = Combine(frame, [&](size_t c) { return columns[c][picks[c]]; });
        for (size_t c = n; c-- > 0 && ++picks[c] == columns[c].count;) picks[c] = 0;
      }
    }
  }

  template <class Pick>
  int64_t Combine(Frame& frame, Pick pick) const {
    if (!is_hashed) {
      const auto text = [&](size_t c) { return *reinterpret_cast<String>(pick(c)); };
      return WordOf(Joined(frame.heap, widths.size(), separator, text));
    }
    uint64_t state = has_seed ? Mixed(seed, pick(0)) : pick(0);
    for (size_t c = 1; c < widths.size(); ++c) state = Mixed(state, pick(c));
    return buckets.Of(state);
  }

  std::vector<int64_t> widths;  // Negative for a column of lists.
  bool is_hashed, has_seed, is_dense;
  uint64_t seed;
  Modulus buckets;
  std::string separator;
  int64_t misfit;
};

const bool kRegistered = Register<Cross>("cross");

}  // namespace
}  // namespace pengdnn
