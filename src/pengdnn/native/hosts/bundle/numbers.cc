// Reads a number, for hosts that have no TensorFlow to call. Like it, this allows spaces around
// one.
#include <locale.h>

#include <cerrno>
#include <cstdlib>
#include <string>
#include <type_traits>

#include "features/host.h"

namespace pengdnn {

template <class Number>
bool ParseNumber(std::string_view text, Number* number) {
  static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
  const std::string digits(text.substr(0, text.find_last_not_of(" \t\n\v\f\r") + 1));
  char* end;
  bool fits = true;
  if constexpr (std::is_floating_point_v<Number>) {
    *number = strtof_l(digits.c_str(), &end, plain);
  } else {
    errno = 0;
    const long long wide = strtoll_l(digits.c_str(), &end, 10, plain);
    fits = (*number = wide) == wide && errno == 0;
  }
  return fits && !digits.empty() && end == digits.c_str() + digits.size();
}
template bool ParseNumber(std::string_view, float*);
template bool ParseNumber(std::string_view, int32_t*);
template bool ParseNumber(std::string_view, int64_t*);

}  // namespace pengdnn
