// Rearranges elements into the layouts that programs read. No arithmetic happens here.
#pragma once

#include <cstring>
#include <vector>

#include "hosts/clib/steps.h"

namespace pengdnn::clib {

// A copy of one stretch of memory, which may be onto itself.
struct Stretch {
  int64_t bytes;

  void operator()(void* const* places) const { std::memmove(places[0], places[1], bytes); }
};

// A copy between matrices of any strides.
struct Movement {
  int64_t item_bytes, rows, columns;
  int64_t to_row_stride, to_column_stride, from_row_stride, from_column_stride;

  // The places are the destination and the source.
  void operator()(void* const* places) const;
};

// Writes a row for each output pixel of a convolution: what its window sees, tap after tap.
struct Patches {
  struct Axis {
    int64_t inputs = 1, outputs = 1, taps = 1, stride = 1, dilation = 1, padding = 0;
    int64_t bytes_per_input = 0;
  };
  Axis axes[3];
  int64_t bytes_per_image;
  int64_t channel_bytes, tap_bytes;  // Zeros fill the difference.
  int64_t rows = 0;

  // The places are the destination, the source, and the number of the first pixel.
  void operator()(void* const* places) const;
};

// A step that holds `action`, a structure of int64s, in place of a program's sizes.
template <class Action>
Step StepOf(const Action& action, std::vector<Place> places) {
  Sizes words(sizeof action / sizeof(int64_t));
  std::memcpy(words.data(), &action, sizeof action);
  const Task task = [](void* const* buffers, const int64_t* sizes, int64_t, void*, Fault*) {
    Action stored;
    std::memcpy(static_cast<void*>(&stored), sizes, sizeof stored);
    stored(buffers);
  };
  return {task, 1, std::move(words), std::move(places)};
}

}  // namespace pengdnn::clib
