// The hashes of strings that models were trained with. The host defines them, from its own copies.
#pragma once

#include <cstdint>
#include <string_view>

namespace pengdnn {

// FarmHash's Fingerprint64.
uint64_t Fingerprint(std::string_view text);
// SipHash-2-4.
uint64_t KeyedHash(const uint64_t (&key)[2], std::string_view text);

}  // namespace pengdnn
