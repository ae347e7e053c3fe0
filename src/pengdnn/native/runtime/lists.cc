// Functions that make lists of flat vectors, and the reverse. ir/ops/lists.py says what each gives.
#include <algorithm>
#include <utility>

#include "runtime/function.h"

namespace pengdnn {
namespace {

using Bytes = List<const char>;  // Its count is of items, whose size the function is told.
using Positions = List<int64_t>;

constexpr int64_t kLongest = int64_t{1} << 31;  // So that no total can overflow.

void Copy(char* to, const char* from, int64_t bytes) { std::copy_n(from, bytes, to); }

// The constants of most of these functions.
struct OfItems {
  explicit OfItems(Reader& in) { in.Read(item_bytes, misfit); }
  int64_t item_bytes, misfit;
};

// Sets each list's count to the number of entries in its row. False if one is in no row.
template <class T>
bool CountRows(List<const int64_t> rows, List<List<T>> lists) {
  for (auto& list : lists) list.count = 0;
  for (const int64_t row : rows) {
    if (row < 0 || row >= lists.count) return false;
    ++lists[row].count;
  }
  return true;
}

struct Totals {
  void operator()(Frame& frame) const {
    int64_t total = 0, longest = 0;
    for (const Bytes list : frame.At<const Bytes>(2)) {
      total += list.count;
      longest = std::max(longest, list.count);
    }
    frame.At<int64_t>(0)[0] = total;
    frame.At<int64_t>(1)[0] = longest;
  }
};

struct Items : OfItems {
  using OfItems::OfItems;
  void operator()(Frame& frame) const {
    char* out = frame.At<char>(0).items;
    for (const Bytes list : frame.At<const Bytes>(1)) {
      out = std::copy_n(list.items, list.count * item_bytes, out);
    }
  }
};

struct Coordinates {
  void operator()(Frame& frame) const {
    int64_t *out = frame.At<int64_t>(0).items, row = 0;
    for (const Bytes list : frame.At<const Bytes>(1)) {
      for (int64_t i = 0; i < list.count; ++i) *out++ = row, *out++ = i;
      ++row;
    }
  }
};

struct Spans {
  explicit Spans(Reader& in) { in.Read(misfit); }

  void operator()(Frame& frame) const {
    Bytes* out = frame.At<Bytes>(0).items;
    for (const int64_t length : frame.At<const int64_t>(1)) {
      if (length < 0 || length > kLongest) return frame.Fail(misfit, 0);
      *out++ = {nullptr, length};
    }
  }

  int64_t misfit;
};

struct Cut : OfItems {
  using OfItems::OfItems;
  void operator()(Frame& frame) const {
    Bytes* out = frame.At<Bytes>(0).items;
    const auto flat = frame.At<const char>(1);
    int64_t start = 0;
    for (const Bytes model : frame.At<const Bytes>(2)) {
      if (model.count * item_bytes > flat.count - start) return frame.Fail(misfit, 0);
      *out++ = {flat.items + start, model.count};
      start += model.count * item_bytes;
    }
    if (start != flat.count) frame.Fail(misfit, 0);
  }
};

struct Twin {
  explicit Twin(Reader& in) { in.Read(misfit); }

  void operator()(Frame& frame) const {
    const auto out = frame.At<Bytes>(0), lists = frame.At<Bytes>(1), model = frame.At<Bytes>(2);
    for (int64_t row = 0; row < out.count; ++row) {
      if (lists[row].count != model[row].count) return frame.Fail(misfit, 0);
      out[row] = lists[row];
    }
  }

  int64_t misfit;
};

struct Group : OfItems {
  explicit Group(Reader& in) : OfItems(in) { in.Read(needs_order); }

  void operator()(Frame& frame) const {
    const auto out = frame.At<List<char>>(0);
    const auto flat = frame.At<char>(1);
    const auto rows = frame.At<const int64_t>(2);
    const bool is_ordered = std::is_sorted(rows.begin(), rows.end());
    if (flat.count != rows.count * item_bytes || (needs_order && !is_ordered) ||
        !CountRows(rows, out)) {
      return frame.Fail(misfit, 0);
    }
    char* start = is_ordered ? flat.items : frame.heap.Take<char>(flat.count);
    for (auto& list : out) list.items = std::exchange(start, start + list.count * item_bytes);
    if (is_ordered) return;
    for (auto& list : out) list.count = 0;
    for (int64_t i = 0; i < rows.count; ++i) {
      auto& list = out[rows[i]];
      Copy(list.items + list.count++ * item_bytes, flat.items + i * item_bytes, item_bytes);
    }
  }

  bool needs_order;
};

struct Room : OfItems {
  using OfItems::OfItems;
  void operator()(Frame& frame) const {
    const auto out = frame.At<Bytes>(0), model = frame.At<Bytes>(1);
    for (int64_t row = 0; row < out.count; ++row) {
      out[row] = {frame.heap.Take<char>(model[row].count * item_bytes), model[row].count};
    }
  }
};

struct Padded : OfItems {
  using OfItems::OfItems;
  void operator()(Frame& frame) const {
    const auto out = frame.At<char>(0);
    const auto lists = frame.At<const Bytes>(1);
    const char* const padding = frame.At<const char>(2).items;
    char* at = out.items;
    for (const Bytes list : lists) {
      char* const end = at + out.count / lists.count;
      at = std::copy_n(list.items, std::min(list.count * item_bytes, end - at), at);
      while (at < end) at = std::copy_n(padding, item_bytes, at);
    }
  }
};

struct TruePositions {
  void operator()(Frame& frame) const {
    const auto mask = frame.At<const uint8_t>(1);
    Positions found{frame.heap.Reserve<int64_t>(mask.count), 0};
    for (int64_t i = 0; i < mask.count; ++i) {
      found[found.count] = i;
      found.count += mask[i] != 0;
    }
    frame.heap.Keep(found.count * sizeof(int64_t));
    frame.At<Positions>(0)[0] = found;
  }
};

struct Filling {
  explicit Filling(Reader& in) { in.Read(misfit); }

  void operator()(Frame& frame) const {
    const auto out = frame.At<Positions>(0);
    const auto rows = frame.At<const int64_t>(1);
    if (!CountRows(rows, out)) return frame.Fail(misfit, 0);
    for (int64_t row = 0; row < out.count; ++row) {
      const bool is_empty = out[row].count == 0;
      out[row] = {frame.heap.Take<int64_t>(out[row].count + is_empty), is_empty};
      out[row][0] = rows.count + row;
    }
    for (int64_t i = 0; i < rows.count; ++i) {
      Positions& list = out[rows[i]];
      list[list.count++] = i;
    }
  }

  int64_t misfit;
};

// By sorting, as a request could make a hash table's keys collide.
struct Distinct {
  void operator()(Frame& frame) const {
    const auto x = frame.At<const int64_t>(2);
    const auto numbers = frame.At<int64_t>(1);
    Positions firsts{frame.heap.Take<int64_t>(x.count), 0};
    auto* const sorted = frame.heap.Reserve<std::pair<int64_t, int64_t>>(x.count);
    for (int64_t i = 0; i < x.count; ++i) sorted[i] = {x[i], i};
    std::sort(sorted, sorted + x.count);
    for (int64_t i = 0, first = 0; i < x.count; ++i) {
      if (sorted[i].first != sorted[first].first) first = i;
      numbers[sorted[i].second] = sorted[first].second;
    }
    for (int64_t i = 0; i < x.count; ++i) {
      if (numbers[i] == i) firsts[firsts.count] = i;
      numbers[i] = numbers[i] == i ? firsts.count++ : numbers[numbers[i]];
    }
    frame.At<Positions>(0)[0] = firsts;
  }
};

struct Scatter : OfItems {
  explicit Scatter(Reader& in) : OfItems(in) { in.Read(needs_order); }

  void operator()(Frame& frame) const {
    const auto out = frame.At<char>(0), values = frame.At<char>(2);
    const int64_t* coordinate = frame.At<const int64_t>(1).items;
    const char* const padding = frame.At<const char>(3).items;
    for (int64_t at = 0; at < out.count; at += item_bytes) Copy(&out[at], padding, item_bytes);
    int64_t last = -1;
    for (int64_t at = 0; at < values.count; at += item_bytes) {
      int64_t place = 0;
      for (const Size size : frame.call.sizes) {
        const int64_t limit = size.In(frame.sizes);
        if (*coordinate < 0 || *coordinate >= limit) return frame.Fail(misfit, 0);
        place = place * limit + *coordinate++;
      }
      if (needs_order && place <= last) return frame.Fail(misfit, 0);
      Copy(&out[place * item_bytes], &values[at], item_bytes);
      last = place;
    }
  }

  bool needs_order;
};

const bool kRegistered[] = {
    Register<Totals>("list_totals"),
    Register<Items>("list_items"),
    Register<Coordinates>("list_coordinates"),
    Register<Spans>("spans"),
    Register<Cut>("cut"),
    Register<Twin>("twin"),
    Register<Group>("group"),
    Register<Room>("room"),
    Register<Padded>("padded"),
    Register<TruePositions>("true_positions"),
    Register<Filling>("filling"),
    Register<Distinct>("distinct"),
    Register<Scatter>("scatter"),
};

}  // namespace
}  // namespace pengdnn
