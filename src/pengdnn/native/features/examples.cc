// Parses tf.Example and tf.SequenceExample records, straight to a model's ids and numbers.
//
// It takes what Protocol Buffers' writers produce. Anything else is a fault that names the row.
// Rows go in blocks: their keys are matched first, and then each feature is read down the block,
// which keeps one vocabulary, one output and one kind of branch in use at a time.
#include <algorithm>
#include <memory>
#include <vector>

#include "features/encoder.h"
#include "features/wire.h"

namespace pengdnn {
namespace {

// ir/ops/examples.py has the same record, and says what each field means.
struct Feature {
  enum Kind { kBytes = 1, kFloat, kInteger };  // The numbers of their fields in a tf.Feature.

  friend void ReadFields(Reader& in, Feature& f) {
    in.Read(f.key, f.kind, f.count, f.is_in_steps, f.is_required, f.defaults, f.encoding,
            f.vocabulary);
  }

  size_t item_bytes() const { return kind == kFloat ? sizeof(float) : sizeof(int64_t); }

  std::string key;
  Kind kind;
  int64_t count;
  bool is_in_steps, is_required;
  std::vector<std::string> defaults;
  Encoding encoding;
  int64_t vocabulary;
};

enum Outcome { kFine, kMalformed, kUnfit };

// Reads the values of one feature.
class Values {
 public:
  Values(const Feature& feature, Frame& frame)
      : feature_(feature), heap_(frame.heap), sink_(feature.encoding, frame, feature.vocabulary) {}

  // Into `out` if it has items, whose count must then be met. Otherwise onto the heap.
  Outcome Read(Wire message, List<char>& out) {
    Wire list;
    if (!message.empty() && !message.Field(feature_.kind, list)) {
      const auto is = [&](int kind) { return Wire(message).Field(kind, list); };
      return is(Feature::kBytes) || is(Feature::kFloat) || is(Feature::kInteger) ? kUnfit
                                                                                 : kMalformed;
    }
    if (!message.empty()) return kMalformed;
    switch (feature_.kind) {
      case Feature::kBytes:
        return Strings(list, out);
      case Feature::kFloat:
        return Floats(list, out);
      default:
        return Integers(list, out);
    }
  }

  void ReadDefaults(char* out) {
    for (const std::string& item : feature_.defaults) {
      if (feature_.kind == Feature::kBytes) {
        sink_.Put(item, reinterpret_cast<int64_t*>(out));
      } else {
        item.copy(out, item.size());
      }
      out += feature_.item_bytes();
    }
  }

 private:
  template <class T>
  T* Room(List<char>& out, int64_t count) {
    if (out.items) return out.count == count ? reinterpret_cast<T*>(out.items) : nullptr;
    static T none;
    T* const items = count ? heap_.Take<T>(count) : &none;
    out = {reinterpret_cast<char*>(items), count};
    return items;
  }

  Outcome Strings(Wire list, List<char>& out) {
    Wire item;
    int64_t count = 0;
    for (Wire rest = list; !rest.empty(); ++count) {
      if (!rest.Field(1, item)) return kMalformed;
    }
    int64_t* const words = Room<int64_t>(out, count);
    if (!words) return kUnfit;
    for (int64_t i = 0; i < count; ++i) {
      list.Field(1, item);
      sink_.Put(item.bytes(), words + i);
    }
    return kFine;
  }

  Outcome Floats(Wire list, List<char>& out) {
    constexpr uint8_t kTag = Wire::Tag(1, Wire::kFixed32);
    Wire items = list;
    const bool is_packed = list.Skip(Wire::Tag(1));
    if (is_packed && !(list.Delimited(items) && list.empty())) return kMalformed;
    const size_t step = sizeof(float) + !is_packed, count = items.size() / step;
    if (count * step != items.size()) return kMalformed;
    float* const numbers = Room<float>(out, count);
    if (!numbers) return kUnfit;
    const char* at = items.bytes().data();
    for (size_t i = 0; i < count; ++i, at += step) {
      if (!is_packed && *at != kTag) return kMalformed;
      std::memcpy(numbers + i, at + !is_packed, sizeof(float));
    }
    return kFine;
  }

  Outcome Integers(Wire list, List<char>& out) {
    Wire items = list;
    const bool is_packed = list.Skip(Wire::Tag(1));
    if (is_packed && !(list.Delimited(items) && list.empty())) return kMalformed;
    const std::string_view bytes = items.bytes();
    const auto ends = std::count_if(bytes.begin(), bytes.end(), [](int8_t b) { return b >= 0; });
    const int64_t count = is_packed ? ends : ends / 2;  // A tag looks like a varint's end too.
    uint64_t* const numbers = Room<uint64_t>(out, count);
    if (!numbers) return kUnfit;
    for (int64_t i = 0; i < count; ++i) {
      const bool has_tag = is_packed || items.Skip(Wire::Tag(1, Wire::kVarint));
      if (!has_tag || !items.Varint(numbers[i])) return kMalformed;
    }
    return items.empty() ? kFine : kMalformed;
  }

  const Feature& feature_;
  Heap::Cursor& heap_;
  StringSink sink_;
};

class ParseExamples {
 public:
  explicit ParseExamples(Reader& in) {
    in.Read(features_, is_sequence_, guards_[kMalformed], guards_[kUnfit]);
    for (const bool in_steps : {false, true}) {
      Vocabulary::Strings keys;
      Vocabulary::Integers numbers;
      for (size_t i = 0; i < features_.size(); ++i) {
        if (features_[i].is_in_steps != in_steps) continue;
        keys.push_back(features_[i].key);
        numbers.push_back(i);
      }
      numbers_[in_steps] = std::make_unique<Vocabulary>(keys, numbers);
    }
  }

  void operator()(Frame& frame) const {
    const auto records = frame.At<const String>(features_.size());
    const auto [first, end] = frame.Share(records.count);
    const size_t n = features_.size();
    Wire* const found = frame.heap.Take<Wire>(n * std::min(kBlock, end - first));
    bool is_fine = true;
    for (int64_t start = first; start < end && is_fine; start += kBlock) {
      const int64_t rows = std::min(kBlock, end - start);
      const auto check = [&](Outcome outcome, int64_t row) {
        if (outcome != kFine) frame.Fail(guards_[outcome], row), is_fine = false;
      };
      std::uninitialized_fill_n(found, n * rows, Wire());
      for (int64_t i = 0; i < rows; ++i) {
        check(Locate(Wire(*records[start + i]), found + i * n) ? kFine : kMalformed, start + i);
      }
      for (size_t f = 0; f < n; ++f) {
        Values values(features_[f], frame);
        char* const out = frame.At<char>(f).items;
        for (int64_t i = 0; i < rows; ++i) {
          check(Read(features_[f], found[i * n + f], values, frame, out, start + i), start + i);
        }
      }
    }
  }

 private:
  static constexpr int64_t kBlock = 16;

  // Finds each feature's message. Records that were concatenated merge, and the last key wins.
  bool Locate(Wire record, Wire* found) const {
    while (!record.empty()) {
      Wire map;
      const bool in_steps = record.Skip(Wire::Tag(2));
      if (!in_steps && !record.Skip(Wire::Tag(1))) {
        if (record.SkipUnknownField()) continue;
        return false;
      }
      if (!record.Delimited(map)) return false;
      while (!map.empty() && (is_sequence_ || !in_steps)) {
        Wire entry, key, value;
        if (!map.Field(1, entry)) return false;
        const bool is_read = entry.Skip(Wire::Tag(1))
                                 ? entry.Delimited(key) && entry.Field(2, value)
                                 : !is_sequence_ && entry.Field(2, value) && entry.Field(1, key);
        if (!is_read || !entry.empty()) return false;
        const int64_t* const number =
            numbers_[in_steps]->Find(key.bytes(), Vocabulary::Hash(key.bytes()));
        if (number && !Replace(features_[*number], found[*number], value)) return false;
      }
    }
    return true;
  }

  // In a tf.Example, a message that loses must still say its kind, and one that says none does not
  // hide an earlier dense value.
  bool Replace(const Feature& feature, Wire& earlier, Wire value) const {
    if (!earlier.empty() && !is_sequence_) {
      const auto is = [&](int kind) { return Wire(earlier).Skip(Wire::Tag(kind)); };
      if (!is(Feature::kBytes) && !is(Feature::kFloat) && !is(Feature::kInteger)) return false;
      if (value.empty() && feature.count >= 0) return true;
    }
    earlier = value;
    return true;
  }

  Outcome Read(const Feature& feature, Wire message, Values& values, Frame& frame, char* out,
               int64_t row) const {
    const bool is_absent = feature.is_in_steps ? !message.bytes().data() : message.empty();
    if (is_absent && feature.is_required) return kUnfit;
    if (feature.is_in_steps) {
      return ReadSteps(feature, message, values, frame, reinterpret_cast<List<char>*>(out)[row]);
    }
    if (feature.count < 0)
      return values.Read(message, reinterpret_cast<List<char>*>(out)[row] = {});
    List<char> place{out + row * feature.count * feature.item_bytes(), feature.count};
    if (!is_absent) return values.Read(message, place);
    values.ReadDefaults(place.items);
    return kFine;
  }

  // A list of steps. Each is a fixed count of values, or else a list.
  static Outcome ReadSteps(const Feature& feature, Wire message, Values& values, Frame& frame,
                           List<char>& out) {
    Wire step;
    int64_t steps = 0;
    for (Wire rest = message; !rest.empty(); ++steps) {
      if (!rest.Field(1, step)) return kMalformed;
      if (feature.count > static_cast<int64_t>(step.size())) return kUnfit;  // Before any room.
    }
    const size_t pitch = feature.count < 0 ? sizeof out : feature.count * feature.item_bytes();
    out = {frame.heap.Take<char>(steps * pitch), steps};
    for (int64_t i = 0; message.Field(1, step); ++i) {
      char* const place = out.items + i * pitch;
      List<char> items = feature.count < 0 ? List<char>{} : List<char>{place, feature.count};
      if (const Outcome outcome = values.Read(step, items)) return outcome;
      if (feature.count < 0) std::memcpy(place, &items, sizeof items);
    }
    return kFine;
  }

  std::vector<Feature> features_;
  bool is_sequence_;
  int64_t guards_[3];
  std::unique_ptr<const Vocabulary> numbers_[2];  // Of the features, by whether they are in steps.
};

const bool kRegistered = Register<ParseExamples>("parse_examples");

}  // namespace
}  // namespace pengdnn
