// The hashes that models are trained with, for hosts that have no TensorFlow to call.
//
// Their libraries have no package that pip could build against, and both functions are frozen by
// definition. Property tests compare these with TensorFlow's at every length.
#include <cstring>
#include <utility>

#include "features/host.h"

namespace pengdnn {
namespace {

using Word = uint64_t;

constexpr Word kPrimes[] = {0xc3a5c85c97cb3127, 0xb492b66fbe98f273, 0x9ae16a3b2f90404f};

template <class T = Word>
Word Load(const char* at) {
  T word;
  std::memcpy(&word, at, sizeof word);
  return word;
}

Word Right(Word x, int bits) { return x >> bits | x << (64 - bits); }
Word Folded(Word x) { return x ^ x >> 47; }
Word Merged(Word a, Word b, Word factor) {
  return Folded((b ^ Folded((a ^ b) * factor)) * factor) * factor;
}

Word FingerprintOfShort(const char* at, Word n) {
  const Word factor = kPrimes[2] + 2 * n;
  if (n >= 8) {
    const Word head = Load(at) + kPrimes[2], tail = Load(at + n - 8);
    return Merged(Right(tail, 37) * factor + head, (Right(head, 25) + tail) * factor, factor);
  }
  if (n >= 4) return Merged(n + 8 * Load<uint32_t>(at), Load<uint32_t>(at + n - 4), factor);
  if (n == 0) return kPrimes[2];
  const auto byte = [&](Word i) { return Load<uint8_t>(at + i); };
  const Word front = byte(0) + 256 * byte(n / 2), back = n + 4 * byte(n - 1);
  return Folded(front * kPrimes[2] ^ back * kPrimes[0]) * kPrimes[2];
}

Word FingerprintOfMedium(const char* at, Word n) {
  const Word factor = kPrimes[2] + 2 * n;
  const auto mixed = [&](Word a, Word b, Word c, Word d, Word salt) {
    const Word left = Right(a + b, 43) + Right(c, 30) + d;
    return std::pair(left, Merged(left, a + Right(b + salt, 18) + c, factor));
  };
  const char* const end = at + n;
  const Word first = Load(at) * kPrimes[n <= 32 ? 1 : 2];
  const auto [half, whole] =
      mixed(first, Load(at + 8), Load(end - 8) * factor, Load(end - 16) * kPrimes[2], kPrimes[2]);
  if (n <= 32) return whole;
  const Word c = (half + Load(end - 32)) * factor, d = (whole + Load(end - 24)) * factor;
  return mixed(Load(at + 16) * factor, Load(at + 24), c, d, first).second;
}

// Blocks of 64 bytes. The last one overlaps the one before it.
Word FingerprintOfLong(const char* at, Word n) {
  struct Lane {
    Word low = 0, high = 0;

    void Absorb(const char* at, Word a, Word b) {
      a += Load(at);
      const Word sum = a + Load(at + 8) + Load(at + 16);
      high = Right(b + a + Load(at + 24), 21) + Right(sum, 44) + a;
      low = sum + Load(at + 24);
    }
  } v, w;
  constexpr Word kSeed = 81;
  Word x = kSeed * kPrimes[2] + Load(at), y = kSeed * kPrimes[1] + 113;
  Word z = Folded(y * kPrimes[2] + 113) * kPrimes[2];
  const auto absorb = [&](const char* block, Word factor, Word weight) {
    x = Right(x + y + v.low + Load(block + 8), 37) * factor ^ w.high * weight;
    y = Right(y + v.high + Load(block + 48), 42) * factor + v.low * weight + Load(block + 40);
    z = Right(z + w.low, 33) * factor;
    v.Absorb(block, v.high * factor, x + w.low);
    w.Absorb(block + 32, z + w.high, y + Load(block + 16));
    std::swap(x, z);
  };
  for (Word block = 0; block < (n - 1) / 64; ++block) absorb(at + 64 * block, kPrimes[1], 1);
  const Word factor = kPrimes[1] + 2 * (z & 0xff);
  v.low += w.low += (n - 1) % 64;
  w.low += v.low;
  absorb(at + n - 64, factor, 9);
  return Merged(Merged(v.low, w.low, factor) + Folded(y) * kPrimes[0] + z,
                Merged(v.high, w.high, factor) + x, factor);
}

}  // namespace

uint64_t Fingerprint(std::string_view text) {
  const size_t n = text.size();
  if (n <= 16) return FingerprintOfShort(text.data(), n);
  return n <= 64 ? FingerprintOfMedium(text.data(), n) : FingerprintOfLong(text.data(), n);
}

uint64_t KeyedHash(const uint64_t (&key)[2], std::string_view text) {
  Word a = key[0] ^ 0x736f6d6570736575, b = key[1] ^ 0x646f72616e646f6d;
  Word c = key[0] ^ 0x6c7967656e657261, d = key[1] ^ 0x7465646279746573;
  const auto stir = [&](int rounds) {
    const auto step = [](Word& sum, Word& x, int left) { x = Right(x, 64 - left) ^ (sum += x); };
    for (; rounds > 0; --rounds) {
      step(a, b, 13), step(c, d, 16), a = Right(a, 32);
      step(c, b, 17), step(a, d, 21), c = Right(c, 32);
    }
  };
  const auto absorb = [&](Word word) { d ^= word, stir(2), a ^= word; };
  Word last = Word{text.size()} << 56;
  for (; text.size() >= 8; text.remove_prefix(8)) absorb(Load(text.data()));
  for (size_t i = 0; i < text.size(); ++i) last |= Load<uint8_t>(&text[i]) << 8 * i;
  absorb(last);
  c ^= 0xff;
  stir(4);
  return a ^ b ^ c ^ d;
}

}  // namespace pengdnn
