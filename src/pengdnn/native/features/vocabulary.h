// A hash table that never changes, from strings or integers to integers or strings.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "features/host.h"
#include "runtime/format.h"

namespace pengdnn {

// A probe has two halves, so that a caller can overlap the cache misses of many keys:
// Prefetch(hash), and later Find(key, hash). Either takes Hash(key).
class Vocabulary {
 public:
  using Integers = std::vector<int64_t>;
  using Strings = std::vector<std::string_view>;
  using Column = std::variant<Integers, Strings>;

  // It copies the strings. The columns have one length, and no key repeats.
  Vocabulary(const Column& keys, const Column& values);
  Vocabulary(const Vocabulary&) = delete;

  int64_t size() const { return size_; }
  bool has_string_keys() const { return has_string_keys_; }
  bool has_string_values() const { return has_string_values_; }

  static uint64_t Hash(std::string_view key) {
    if (key.size() > kMostInline) return Fingerprint(key);
    const auto [head, tail] = Inline(key);
    return Hash(static_cast<int64_t>(head + (tail * kOddRatio ^ tail >> 32)));
  }
  static uint64_t Hash(int64_t key) {
    const uint64_t mixed = static_cast<uint64_t>(key) * kOddRatio;
    return (mixed ^ mixed >> 32) * kOddRatio;
  }

  void Prefetch(uint64_t hash) const {
    const char* const home = reinterpret_cast<const char*>(Home(hash));
    __builtin_prefetch(home);
    __builtin_prefetch(home + 2 * sizeof(Slot) - 1);
  }

  // The key's value, or null. A string value is the bits of a String, which lasts as the table
  // does.
  const int64_t* Find(int64_t key, uint64_t hash) const { return FindInline(Inline(key), hash); }
  const int64_t* Find(std::string_view key, uint64_t hash) const {
    return key.size() <= kMostInline ? FindInline(Inline(key), hash) : FindLong(key, hash);
  }

 private:
  static constexpr uint64_t kOddRatio = 0x9e3779b97f4a7c15;
  static constexpr size_t kMostInline = 15;
  // The low byte of a key's tail is one of these, or the length of a string that is inline.
  static constexpr uint8_t kInteger = 16, kLong = 17, kVacant = 18;

  // A long key's head is its hash, and the rest of its tail says where it is in `long_keys_`.
  struct Key {
    uint64_t head = 0, tail = kVacant;
  };
  struct Slot {
    Key key;
    int64_t value = 0;
  };

  template <class Word>
  static uint64_t Load(const char* at) {
    Word word;
    std::memcpy(&word, at, sizeof word);
    return word;
  }

  static Key Inline(int64_t key) { return {static_cast<uint64_t>(key), kInteger}; }
  // The loads overlap, so that they cover every byte and read none beyond.
  static Key Inline(std::string_view key) {
    const char* const at = key.data();
    const size_t n = key.size();
    if (n >= 8) return {Load<uint64_t>(at), (Load<uint64_t>(at + n - 8) & ~uint64_t{0xff}) | n};
    if (n >= 4) return {Load<uint32_t>(at) | Load<uint32_t>(at + n - 4) << 32, n};
    if (n >= 2) return {Load<uint16_t>(at) | Load<uint16_t>(at + n - 2) << 16, n};
    return {n ? Load<uint8_t>(at) : 0, n};
  }

  const Slot* Home(uint64_t hash) const {
    return slots_.data() + static_cast<size_t>(static_cast<__uint128_t>(hash) * homes_ >> 64);
  }

  const int64_t* FindInline(Key key, uint64_t hash) const {
    for (const Slot* slot = Home(hash);; ++slot) {
      if (((slot->key.head ^ key.head) | (slot->key.tail ^ key.tail)) == 0) return &slot->value;
      if (slot->key.tail == kVacant) return nullptr;
    }
  }
  const int64_t* FindLong(std::string_view key, uint64_t hash) const;

  Key Store(int64_t key, uint64_t) { return Inline(key); }
  Key Store(std::string_view key, uint64_t hash);
  Integers Store(const Strings& values);

  const bool has_string_keys_, has_string_values_;
  int64_t size_ = 0;
  size_t homes_ = 0;
  // Probes go forward and never wrap around, so a vacant slot comes last.
  std::vector<Slot> slots_;
  std::string long_keys_, value_bytes_;
  Strings value_views_;
};

}  // namespace pengdnn
