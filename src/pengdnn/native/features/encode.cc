// Encodes whole values. ir/ops/encodings.py says what each function gives.
#include "features/encoder.h"

namespace pengdnn {
namespace {

std::string_view KeyOf(String handle) { return *handle; }
int64_t KeyOf(int64_t number) { return number; }

template <class Item>
struct Encode {
  explicit Encode(Reader& in) { in.Read(encoding, is_of_lists); }

  void operator()(Frame& frame) const {
    Encoder<decltype(KeyOf(Item()))> encoder(encoding, StringSink::VocabularyAt(encoding, frame, 2),
                                             frame.heap);
    is_of_lists ? Lists(frame, encoder) : Flat(frame, encoder);
  }

  template <class Encoder>
  void Flat(Frame& frame, Encoder& encoder) const {
    const auto ids = frame.At<int64_t>(0);
    const auto items = frame.At<const Item>(1);
    auto [first, end] = frame.Share(items.count);
    // A user's feature is the same in every row of a request, which the last row gives away.
    if (end - first > 2 && KeyOf(items[first]) == KeyOf(items[end - 1]) &&
        encoding.kind != Encoding::kEquals) {
      const auto key = KeyOf(items[first]);
      encoder.Encode(key, &ids[first]);
      encoder.Finish();
      const int64_t id = ids[first];
      while (++first < end && KeyOf(items[first]) == key) ids[first] = id;
    }
    for (int64_t i = first; i < end; ++i) encoder.Encode(KeyOf(items[i]), &ids[i]);
  }

  template <class Encoder>
  void Lists(Frame& frame, Encoder& encoder) const {
    const auto out = frame.At<List<int64_t>>(0);
    const auto lists = frame.At<List<const Item>>(1);
    const auto [first, end] = frame.Share(lists.count);
    for (int64_t row = first; row < end; ++row) {
      const auto items = lists[row];
      out[row] = {frame.heap.Take<int64_t>(items.count), items.count};
      for (int64_t i = 0; i < items.count; ++i) encoder.Encode(KeyOf(items[i]), &out[row][i]);
    }
  }

  Encoding encoding;
  bool is_of_lists;
};

struct VocabularySize {
  void operator()(Frame& frame) const {
    frame.At<int64_t>(0)[0] = frame.At<const Vocabulary>(1).items->size();
  }
};

const bool kRegistered[] = {
    Register<Encode<String>>("encode_strings"),
    Register<Encode<int64_t>>("encode_integers"),
    Register<VocabularySize>("vocabulary_size"),
};

}  // namespace
}  // namespace pengdnn
