// Splits, joins and converts strings. ir/ops/text.py says what each function gives.
#include <cstring>
#include <vector>

#include "features/encoder.h"
#include "features/joining.h"

namespace pengdnn {
namespace {

struct Texts {
  explicit Texts(Reader& in) {
    in.Read(texts);
    views.assign(texts.begin(), texts.end());
  }
  void operator()(Frame& frame) const {
    for (size_t i = 0; i < views.size(); ++i) frame.At<String>(0)[i] = &views[i];
  }

  std::vector<std::string> texts;
  std::vector<std::string_view> views;
};

struct PickStrings {
  explicit PickStrings(Reader& in) { in.Read(bad_id); }

  void operator()(Frame& frame) const {
    const auto out = frame.At<String>(0);
    const auto table = frame.At<const String>(1);  // Only its start and its count are true.
    const auto ids = frame.At<const int64_t>(2);
    auto* const views = frame.heap.Take<std::string_view>(ids.count);
    for (int64_t i = 0; i < ids.count; ++i) {
      if (ids[i] < 0 || ids[i] >= table.count) {
        return frame.fault.Merge({bad_id, i, ids[i], table.count});
      }
      out[i] = new (views + i) std::string_view(StoredString(table.items, ids[i]));
    }
  }

  int64_t bad_id;
};

struct Split {
  enum Way { kAtSeparator, kAtSpaces, kAtAnyOf, kAtRunsOf, kIntoBytes };

  explicit Split(Reader& in) { in.Read(way, separator, most_cuts, encoding); }

  void operator()(Frame& frame) const {
    const auto out = frame.At<List<int64_t>>(0);
    const auto texts = frame.At<const String>(1);
    StringSink sink(encoding, frame, 2);
    std::vector<std::string_view> tokens;
    const auto [first, end] = frame.Share(texts.count);
    for (int64_t row = first; row < end; ++row) {
      // A user's history is the same in every row of a request.
      if (row > first && *texts[row] == *texts[row - 1]) {
        out[row] = out[row - 1];
        continue;
      }
      if (way == kAtSeparator && separator.size() == 1 && most_cuts < 0) {
        out[row] = AtByte(*texts[row], sink, frame.heap);
        continue;
      }
      tokens.clear();
      Tokenize(*texts[row], tokens);
      out[row] = {frame.heap.Take<int64_t>(tokens.size()), static_cast<int64_t>(tokens.size())};
      for (size_t i = 0; i < tokens.size(); ++i) sink.Put(tokens[i], &out[row][i]);
    }
  }

  // The usual way. Tokens are short, so it finds the separators of eight bytes at once.
  List<int64_t> AtByte(std::string_view text, StringSink& sink, Heap::Cursor& heap) const {
    constexpr uint64_t kOnes = ~uint64_t{0} / 255, kLowBits = 0x7f * kOnes;
    const uint64_t pattern = static_cast<uint8_t>(separator[0]) * kOnes;
    const auto marks = [&](size_t at) {  // The top bit of each byte that is the separator.
      uint64_t word = ~pattern;
      if (at + 8 <= text.size()) {
        std::memcpy(&word, text.data() + at, 8);
      } else if (text.size() >= 8) {
        std::memcpy(&word, text.data() + text.size() - 8, 8);
        const int beyond = 8 * (at + 8 - text.size());
        word = word >> beyond | ~pattern << (64 - beyond);
      } else {
        text.copy(reinterpret_cast<char*>(&word), 8);
      }
      word ^= pattern;
      return ~(((word & kLowBits) + kLowBits) | word | kLowBits);
    };
    int64_t count = 1;
    for (size_t at = 0; at < text.size(); at += 8) count += (marks(at) >> 7) * kOnes >> 56;
    const List<int64_t> words{heap.Take<int64_t>(count), count};
    // Until its token is encoded, each word holds where that ends.
    int64_t* end = words.items;
    for (size_t at = 0; at < text.size(); at += 8) {
      for (uint64_t left = marks(at); left; left &= left - 1)
        *end++ = at + __builtin_ctzll(left) / 8;
    }
    *end = text.size();
    size_t start = 0;
    for (int64_t& word : words) {
      const size_t stop = word;
      sink.Put({text.data() + start, stop - start}, &word);
      start = stop + 1;
    }
    return words;
  }

  void Tokenize(std::string_view text, std::vector<std::string_view>& tokens) const {
    constexpr std::string_view kSpaces = " \t\n\v\f\r";
    const auto may_cut = [&] { return static_cast<int64_t>(tokens.size()) != most_cuts; };
    const auto skip = [&](size_t count) { text.remove_prefix(std::min(count, text.size())); };
    const auto cut = [&](size_t length, size_t gap) {
      tokens.emplace_back(text.data(), std::min(length, text.size()));
      skip(tokens.back().size() + gap);
    };
    if (way == kIntoBytes) {
      while (!text.empty()) cut(1, 0);
    } else if (way == kAtSeparator || !may_cut()) {
      for (size_t at; may_cut() && (at = text.find(separator)) < text.size();)
        cut(at, separator.size());
      tokens.push_back(text);
    } else if (way == kAtAnyOf) {
      if (text.empty()) return;
      for (size_t at; (at = text.find_first_of(separator)) < text.size();) cut(at, 1);
      tokens.push_back(text);
    } else {
      const std::string_view gaps = way == kAtSpaces ? kSpaces : separator;
      for (skip(text.find_first_not_of(gaps)); may_cut() && !text.empty();) {
        cut(text.find_first_of(gaps), 0);
        skip(text.find_first_not_of(gaps));
      }
      if (!may_cut()) tokens.push_back(text);
    }
  }

  Way way;
  std::string separator;
  int64_t most_cuts;
  Encoding encoding;
};

struct Join {
  explicit Join(Reader& in) { in.Read(separator); }

  void operator()(Frame& frame) const {
    const auto out = frame.At<String>(0);
    const auto parts = frame.At<const String>(1);
    const auto [first, end] = frame.Share(out.count);
    for (int64_t row = first; row < end; ++row) {
      const int64_t width = parts.count / out.count;
      const auto part = [&](size_t i) { return *parts[row * width + i]; };
      out[row] = Joined(frame.heap, width, separator, part);
    }
  }

  std::string separator;
};

struct Decimals {
  void operator()(Frame& frame) const {
    const auto out = frame.At<String>(0);
    const auto numbers = frame.At<const int64_t>(1);
    const auto [first, end] = frame.Share(out.count);
    for (int64_t i = first; i < end; ++i) {
      const Decimal digits(numbers[i]);
      out[i] = Joined(frame.heap, 1, "", [&](size_t) -> std::string_view { return digits; });
    }
  }
};

template <class Number>
struct Numbers {
  explicit Numbers(Reader& in) { in.Read(misfit); }

  void operator()(Frame& frame) const {
    const auto out = frame.At<Number>(0);
    const auto texts = frame.At<const String>(1);
    const auto [first, end] = frame.Share(out.count);
    for (int64_t i = first; i < end; ++i) {
      if (!ParseNumber(*texts[i], &out[i])) return frame.Fail(misfit, i);
    }
  }

  int64_t misfit;
};

const bool kRegistered[] = {
    Register<Texts>("texts"),
    Register<PickStrings>("pick_strings"),
    Register<Split>("split"),
    Register<Join>("join"),
    Register<Decimals>("decimals"),
    Register<Numbers<float>>("parse_f32"),
    Register<Numbers<int32_t>>("parse_i32"),
    Register<Numbers<int64_t>>("parse_i64"),
};

}  // namespace
}  // namespace pengdnn
