// Reads Protocol Buffers' wire format from bytes that nobody vouches for.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace pengdnn {

// A method that returns false has met something else than it reads, and never went past the end.
class Wire {
 public:
  static constexpr uint8_t kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5;
  static constexpr uint8_t Tag(int field, uint8_t type = kDelimited) { return field << 3 | type; }

  Wire() = default;
  explicit Wire(std::string_view bytes) : at_(bytes.data()), end_(at_ + bytes.size()) {}

  bool empty() const { return at_ == end_; }
  size_t size() const { return end_ - at_; }
  std::string_view bytes() const { return {at_, size()}; }

  // Goes past a tag of one byte, if that comes next.
  bool Skip(uint8_t tag) {
    if (empty() || static_cast<uint8_t>(*at_) != tag) return false;
    ++at_;
    return true;
  }

  bool Varint(uint64_t& number, int most_bytes = 10) {
    if (!empty() && static_cast<int8_t>(*at_) >= 0) {
      number = *at_++;
      return true;
    }
    number = 0;
    for (int i = 0; i < most_bytes && !empty(); ++i) {
      const uint8_t byte = *at_++;
      number |= uint64_t{byte & 0x7fu} << 7 * i;
      if (byte < 0x80) return true;
    }
    return false;
  }

  bool Take(uint64_t count, Wire& part) {
    if (count > size()) return false;
    part.at_ = at_;
    part.end_ = at_ += count;
    return true;
  }

  // A string, a message or a packed list.
  bool Delimited(Wire& content) {
    uint64_t length;
    return Varint(length, kMostLengthBytes) && Take(length, content);
  }
  bool Field(int number, Wire& content) { return Skip(Tag(number)) && Delimited(content); }

  // Of the fields from 3 to 15, which later versions of a message might add.
  bool SkipUnknownField() {
    uint64_t tag, number;
    Wire content;
    if (!Varint(tag, 1) || tag < Tag(3, 0)) return false;
    switch (tag & 7) {
      case kVarint:
        return Varint(number);
      case kDelimited:
        return Delimited(content);
      case kFixed64:
        return Take(8, content);
      case kFixed32:
        return Take(4, content);
    }
    return false;
  }

 private:
  static constexpr int kMostLengthBytes = 5;

  const char *at_ = nullptr, *end_ = nullptr;
};

}  // namespace pengdnn
