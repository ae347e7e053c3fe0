#include "hosts/clib/window.h"

#include <algorithm>

namespace pengdnn::clib {

int CheckImages(const Tensor& x, const Tensor& out) {
  const int space = x.rank() - 2;
  Require(space >= 1 && space <= kSpatialAxes, "x must have one to three spatial axes");
  Require(out.rank() == x.rank(), "the tensors differ in rank");
  Require(out.dims[0] == x.dims[0], "the output must have the batch of x");
  return space;
}

Window CheckedWindow(const Tensor& x, const Tensor& out, const int64_t* taps,
                     const pengdnn_window* window) {
  Require(taps && window && window->strides && window->dilations && window->padding_before,
          "the window, or one of its arrays, is NULL");
  Window slides;
  for (int space = CheckImages(x, out), i = 0; i < space; ++i) {
    const int64_t stride = window->strides[i], dilation = window->dilations[i];
    const int64_t before = window->padding_before[i], outputs = out.dims[2 + i];
    Require(stride > 0 && dilation > 0, "strides and dilations must be positive");
    Require(taps[i] >= 0, "a count of taps is negative");
    Require(before >= 0, "the padding is negative");
    const int64_t reach = Times(outputs, stride) - stride + Times(taps[i], dilation) - dilation + 1;
    const int64_t after = std::max<int64_t>(reach - Times(before, 1) - x.dims[2 + i], 0);
    slides.end()[i - space] = {outputs, taps[i], stride, dilation, before, after};
  }
  return slides;
}

Tensor NumbersOf(const Window& window) {
  Sizes numbers;
  for (const auto& [outputs, taps, stride, dilation, before, after] : window) {
    numbers.insert(numbers.end(), {outputs, taps, stride, dilation, before, after});
  }
  return Numbers(numbers);
}

Tensor ChannelsLast(Tensor image, int space) {
  image.MoveAxis(1, image.rank() - 1);
  while (image.rank() < space + 2) image.InsertAxis(1);
  return image;
}

}  // namespace pengdnn::clib
