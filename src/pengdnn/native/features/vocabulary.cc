#include "features/vocabulary.h"

namespace pengdnn {
namespace {

// Each further probe is a likely misprediction. Small tables can afford to have fewer.
size_t HomesFor(size_t keys) { return keys * (keys <= 1024 ? 4 : 2) + 1; }

}  // namespace

Vocabulary::Vocabulary(const Column& keys, const Column& values)
    : has_string_keys_(std::holds_alternative<Strings>(keys)),
      has_string_values_(std::holds_alternative<Strings>(values)) {
  const Integers handles = has_string_values_ ? Store(std::get<Strings>(values)) : Integers();
  const Integers& words = has_string_values_ ? handles : std::get<Integers>(values);
  size_ = words.size();
  homes_ = HomesFor(size_);
  constexpr size_t kUsualOverflow = 64;
  slots_.reserve(homes_ + kUsualOverflow);
  slots_.resize(homes_ + 1);
  const auto fill = [&](const auto& column) {
    for (size_t i = 0; i < words.size(); ++i) {
      const uint64_t hash = Hash(column[i]);
      size_t at = Home(hash) - slots_.data();
      while (slots_[at].key.tail != kVacant) ++at;
      slots_[at] = {Store(column[i], hash), words[i]};
      if (at + 1 == slots_.size()) slots_.emplace_back();
    }
  };
  std::visit(fill, keys);
  long_keys_.shrink_to_fit();
}

const int64_t* Vocabulary::FindLong(std::string_view key, uint64_t hash) const {
  for (const Slot* slot = Home(hash); slot->key.tail != kVacant; ++slot) {
    if (slot->key.head != hash || static_cast<uint8_t>(slot->key.tail) != kLong) continue;
    const char* const record = long_keys_.data() + (slot->key.tail >> 8);
    if (key == std::string_view(record + sizeof(uint64_t), Load<uint64_t>(record))) {
      return &slot->value;
    }
  }
  return nullptr;
}

Vocabulary::Key Vocabulary::Store(std::string_view key, uint64_t hash) {
  if (key.size() <= kMostInline) return Inline(key);
  const uint64_t offset = long_keys_.size(), length = key.size();
  long_keys_.append(reinterpret_cast<const char*>(&length), sizeof length).append(key);
  return {hash, offset << 8 | kLong};
}

Vocabulary::Integers Vocabulary::Store(const Strings& values) {
  for (const std::string_view value : values) value_bytes_.append(value);
  value_bytes_.shrink_to_fit();
  value_views_.reserve(values.size());
  Integers handles;
  const char* at = value_bytes_.data();
  for (const std::string_view value : values) {
    const String handle = &value_views_.emplace_back(at, value.size());
    handles.push_back(reinterpret_cast<intptr_t>(handle));
    at += value.size();
  }
  return handles;
}

}  // namespace pengdnn
