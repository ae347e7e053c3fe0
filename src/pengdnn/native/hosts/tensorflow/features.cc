#include "features/host.h"
#include "tensorflow/core/platform/numbers.h"
#include "tensorflow/core/platform/tstring.h"

// TensorFlow's library exports both. Its wheel has their headers, but on no include path.
namespace util {
uint64_t Fingerprint64(const char* bytes, size_t size);
}
extern "C" unsigned long long SipHashC(const unsigned long long* key, const char* bytes,
                                       unsigned long long size);

namespace pengdnn {

uint64_t Fingerprint(std::string_view text) {
  return util::Fingerprint64(text.data(), text.size());
}

uint64_t KeyedHash(const uint64_t (&key)[2], std::string_view text) {
  const unsigned long long words[] = {key[0], key[1]};
  return SipHashC(words, text.data(), text.size());
}

std::string_view StoredString(const void* table, int64_t index) {
  return static_cast<const tensorflow::tstring*>(table)[index];
}

template <class Number>
bool ParseNumber(std::string_view text, Number* number) {
  return tensorflow::strings::SafeStringToNumeric<Number>(text, number);
}
template bool ParseNumber(std::string_view, float*);
template bool ParseNumber(std::string_view, int32_t*);
template bool ParseNumber(std::string_view, int64_t*);

}  // namespace pengdnn
