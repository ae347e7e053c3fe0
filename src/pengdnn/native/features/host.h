// What must give the very bits that a model was trained with. The host defines these, from the
// libraries that it trains with.
#pragma once

#include <cstdint>
#include <string_view>

namespace pengdnn {

// FarmHash's Fingerprint64.
uint64_t Fingerprint(std::string_view text);
// SipHash-2-4.
uint64_t KeyedHash(const uint64_t (&key)[2], std::string_view text);
// For float, int32_t and int64_t. False if the text is no such number.
template <class Number>
bool ParseNumber(std::string_view text, Number* number);

// Of an argument that is a table of strings, in the host's own form.
std::string_view StoredString(const void* table, int64_t index);

}  // namespace pengdnn
