// The window of a convolution or a pool, as programs take it.
#pragma once

#include <array>

#include "hosts/clib/pass.h"

namespace pengdnn::clib {

struct Slide {
  int64_t outputs = 1, taps = 1, stride = 1, dilation = 1, before = 0, after = 0;
};

// Programs have three spatial axes. Those that an image lacks come first.
constexpr int kSpatialAxes = 3;
using Window = std::array<Slide, kSpatialAxes>;

// For x and an output that are [batch, channels, space...]. Gives the count of spatial axes.
int CheckImages(const Tensor& x, const Tensor& out);
Window CheckedWindow(const Tensor& x, const Tensor& out, const int64_t* taps,
                     const pengdnn_window* window);
Tensor NumbersOf(const Window& window);

// From [batch, channels, space...] to [batch, space..., channels], with so many spatial axes.
Tensor ChannelsLast(Tensor image, int space = kSpatialAxes);

}  // namespace pengdnn::clib
