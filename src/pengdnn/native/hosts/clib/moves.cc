#include "hosts/clib/moves.h"

#include <algorithm>

namespace pengdnn::clib {
namespace {

// A transposition keeps this many cache lines of its source in use. With a stride that is a power
// of two, they compete for one set.
constexpr int64_t kStrip = 8;

template <int64_t kBytes>
void MoveItems(char* to, const char* from, const Movement m) {
  const auto move = [&](int64_t row, int64_t column) {
    std::memcpy(to + (row * m.to_row_stride + column * m.to_column_stride) * kBytes,
                from + (row * m.from_row_stride + column * m.from_column_stride) * kBytes, kBytes);
  };
  int64_t first = 0;
  for (; first + kStrip <= m.columns; first += kStrip) {
    for (int64_t row = 0; row < m.rows; ++row) {
#pragma GCC unroll 8
      for (int64_t i = 0; i < kStrip; ++i) move(row, first + i);
    }
  }
  for (; first < m.columns; ++first) {
    for (int64_t row = 0; row < m.rows; ++row) move(row, first);
  }
}

// One line of a window. `x` is null where the whole line is padding.
void WriteLine(const Patches& p, char* to, const char* x, int64_t first) {
  const Patches::Axis& axis = p.axes[2];
  const bool is_inside = x && first >= 0 && first + (axis.taps - 1) * axis.dilation < axis.inputs;
  const bool is_dense =
      axis.dilation * axis.bytes_per_input == p.tap_bytes && p.channel_bytes == p.tap_bytes;
  if (is_inside && is_dense) {
    std::memcpy(to, x + first * axis.bytes_per_input, axis.taps * p.tap_bytes);
    return;
  }
  for (int64_t tap = 0; tap < axis.taps; ++tap, to += p.tap_bytes) {
    const int64_t at = first + tap * axis.dilation;
    const int64_t copied = x && at >= 0 && at < axis.inputs ? p.channel_bytes : 0;
    if (copied > 0) std::memcpy(to, x + at * axis.bytes_per_input, copied);
    if (copied < p.tap_bytes) std::memset(to + copied, 0, p.tap_bytes - copied);
  }
}

}  // namespace

void Movement::operator()(void* const* places) const {
  const auto move = item_bytes == 4 ? MoveItems<4> : item_bytes == 2 ? MoveItems<2> : MoveItems<1>;
  move(static_cast<char*>(places[0]), static_cast<const char*>(places[1]), *this);
}

void Patches::operator()(void* const* places) const {
  char* to = static_cast<char*>(places[0]);
  int64_t image = reinterpret_cast<intptr_t>(places[2]), pixel[3];
  for (int a = 3; a-- > 0; image /= axes[a].outputs) pixel[a] = image % axes[a].outputs;

  // Null stands for padding.
  const auto at_tap = [&](const char* x, int a, int64_t tap) -> const char* {
    const int64_t at = pixel[a] * axes[a].stride - axes[a].padding + tap * axes[a].dilation;
    return x && at >= 0 && at < axes[a].inputs ? x + at * axes[a].bytes_per_input : nullptr;
  };
  for (int64_t row = 0; row < rows; ++row) {
    const char* x = static_cast<const char*>(places[1]) + image * bytes_per_image;
    for (int64_t i = 0; i < axes[0].taps; ++i) {
      for (int64_t j = 0; j < axes[1].taps; ++j, to += axes[2].taps * tap_bytes) {
        WriteLine(*this, to, at_tap(at_tap(x, 0, i), 1, j),
                  pixel[2] * axes[2].stride - axes[2].padding);
      }
    }
    int a = 2;
    for (; a >= 0 && ++pixel[a] == axes[a].outputs; --a) pixel[a] = 0;
    image += a < 0;
  }
}

}  // namespace pengdnn::clib
