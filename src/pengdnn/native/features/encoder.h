// From a feature's strings or integers to ids: by a hash, by a vocabulary, or by both.
#pragma once

#include <charconv>
#include <string>
#include <string_view>

#include "features/host.h"
#include "features/vocabulary.h"
#include "runtime/function.h"

namespace pengdnn {

// Remainders by a divisor that is known as the program loads, with no division.
class Modulus {
 public:
  explicit Modulus(uint64_t divisor = 0)
      : divisor_(divisor), inverse_(divisor ? ~uint64_t{0} / divisor : 0) {}

  // A divisor of 0 leaves the number as it is.
  uint64_t Of(uint64_t x) const {
    const uint64_t quotient = static_cast<__uint128_t>(x) * inverse_ >> 64;  // Or one too low.
    const uint64_t rest = x - quotient * divisor_;
    return rest >= divisor_ ? rest - divisor_ : rest;
  }

 private:
  uint64_t divisor_, inverse_;
};

class Decimal {
 public:
  explicit Decimal(int64_t number) : end_(std::to_chars(digits_, std::end(digits_), number).ptr) {}
  operator std::string_view() const { return {digits_, static_cast<size_t>(end_ - digits_)}; }

 private:
  char digits_[20];
  const char* const end_;
};

inline int64_t WordOf(String handle) { return reinterpret_cast<intptr_t>(handle); }

// ir/ops/encodings.py has the same record, and says what each field means.
struct Encoding {
  enum Kind { kNone, kHash, kLookup, kLookupOrHash, kEquals };

  uint64_t Hash(std::string_view text) const {
    return buckets.Of(is_salted ? KeyedHash(salt, text) : Fingerprint(text));
  }
  uint64_t Hash(int64_t number) const {
    if (!integer_bytes) return Hash(Decimal(number));
    return Hash({reinterpret_cast<const char*>(&number), static_cast<size_t>(integer_bytes)});
  }

  friend void ReadFields(Reader& in, Encoding& e) {
    int64_t buckets;
    in.Read(e.kind, buckets, e.is_salted, e.salt[0], e.salt[1], e.integer_bytes, e.missing, e.text);
    e.buckets = Modulus(buckets);
  }

  Kind kind;
  Modulus buckets;
  bool is_salted;
  uint64_t salt[2];
  int64_t integer_bytes, missing;
  std::string text;
};

// One task's encoding of keys. A lookup waits in a queue while its slot is fetched, so results are
// complete only once the encoder is gone.
template <class Key>
class Encoder {
 public:
  // `vocabulary` is null unless the encoding has one.
  Encoder(const Encoding& encoding, const Vocabulary* vocabulary, Heap::Cursor& heap)
      : encoding_(encoding), vocabulary_(vocabulary), missing_(encoding.missing) {
    if (vocabulary && vocabulary->has_string_values()) {
      missing_ = WordOf(new (heap.Take<std::string_view>(1)) std::string_view(encoding.text));
    }
  }
  Encoder(const Encoder&) = delete;
  ~Encoder() { Finish(); }

  void Encode(Key key, int64_t* id) {
    if (encoding_.kind == Encoding::kHash) {
      *id = encoding_.Hash(key);
    } else if (vocabulary_) {
      const uint64_t hash = Vocabulary::Hash(key);
      vocabulary_->Prefetch(hash);
      new (&queue_[waiting_].probe) Probe{key, hash, id};
      if (++waiting_ == kQueued) Finish();
    } else if constexpr (std::is_same_v<Key, std::string_view>) {
      *id = key == encoding_.text;
    }
  }

  void Finish() {
    for (int i = 0; i < waiting_; ++i) {
      const auto& [key, hash, id] = queue_[i].probe;
      const int64_t* const found = vocabulary_->Find(key, hash);
      *id = found ? *found : missing_;
      if (encoding_.kind == Encoding::kLookupOrHash && *id == missing_) {
        *id = encoding_.Hash(key) + vocabulary_->size();
      }
    }
    waiting_ = 0;
  }

 private:
  static constexpr int kQueued = 32;  // About as many misses as a core keeps in flight.
  struct Probe {
    Key key;
    uint64_t hash;
    int64_t* id;
  };
  union Unset {  // Clearing the queue would cost more than a one-row request's lookups.
    Unset() {}
    Probe probe;
  };

  const Encoding& encoding_;
  const Vocabulary* const vocabulary_;
  int64_t missing_;
  int waiting_ = 0;
  Unset queue_[kQueued];
};

// Where a function puts the strings that it finds: as handles, or at once as their ids.
class StringSink {
 public:
  // If the encoding has a vocabulary, it is this operand of the frame.
  StringSink(const Encoding& encoding, Frame& frame, size_t operand)
      : heap_(frame.heap),
        keeps_text_(encoding.kind == Encoding::kNone),
        encoder_(encoding, VocabularyAt(encoding, frame, operand), frame.heap) {}

  void Put(std::string_view text, int64_t* word) {
    if (!keeps_text_) return encoder_.Encode(text, word);
    *word = WordOf(new (heap_.Take<std::string_view>(1)) std::string_view(text));
  }

  static const Vocabulary* VocabularyAt(const Encoding& encoding, Frame& frame, size_t operand) {
    const bool has_one =
        encoding.kind == Encoding::kLookup || encoding.kind == Encoding::kLookupOrHash;
    return has_one ? frame.At<const Vocabulary>(operand).items : nullptr;
  }

 private:
  Heap::Cursor& heap_;
  const bool keeps_text_;
  Encoder<std::string_view> encoder_;
};

}  // namespace pengdnn
