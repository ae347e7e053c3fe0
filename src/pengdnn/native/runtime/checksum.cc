#include "runtime/checksum.h"

#include <array>
#include <cstring>

namespace pengdnn {
namespace {

constexpr size_t kStep = 16;

// What a byte adds to the checksum, by how many bytes follow it.
const auto& Tables() {
  static const auto tables = [] {
    std::array<std::array<uint32_t, 256>, kStep> made;
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t crc = byte;
      for (auto& table : made) {
        for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
        table[byte] = crc;
      }
    }
    return made;
  }();
  return tables;
}

}  // namespace

uint32_t Crc32(std::string_view bytes) {
  const auto& tables = Tables();
  uint32_t crc = ~0u;
  for (; bytes.size() >= kStep; bytes.remove_prefix(kStep)) {
    uint32_t words[kStep / 4];
    std::memcpy(words, bytes.data(), kStep);
    words[0] ^= crc;
    crc = 0;
#pragma GCC unroll 16
    for (size_t after = 0; after < kStep; ++after) {
      const size_t at = kStep - 1 - after;
      crc ^= tables[after][words[at / 4] >> at % 4 * 8 & 0xff];
    }
  }
  for (const unsigned char byte : bytes) crc = crc >> 8 ^ tables[0][(crc ^ byte) & 0xff];
  return ~crc;
}

}  // namespace pengdnn
