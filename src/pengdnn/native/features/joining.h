// Makes strings on a run's heap.
#pragma once

#include <algorithm>
#include <new>
#include <string_view>

#include "runtime/function.h"

namespace pengdnn {

// `part(i)` gives each of `count` strings.
template <class Part>
String Joined(Heap::Cursor& heap, size_t count, std::string_view separator, Part part) {
  size_t bytes = count ? (count - 1) * separator.size() : 0;
  for (size_t i = 0; i < count; ++i) bytes += part(i).size();
  char *const start = heap.Take<char>(bytes), *at = start;
  for (size_t i = 0; i < count; ++i) {
    if (i) at = std::copy(separator.begin(), separator.end(), at);
    const std::string_view text = part(i);
    at = std::copy(text.begin(), text.end(), at);
  }
  return new (heap.Take<std::string_view>(1)) std::string_view(start, bytes);
}

}  // namespace pengdnn
