// Convolution and its transpose. Groups are a stack of products, so their tensors become
// [groups, batch, three spatial axes, channels of a group].
#include <numeric>

#include "hosts/clib/api.h"
#include "hosts/clib/product.h"
#include "hosts/clib/window.h"

namespace pengdnn::clib {
namespace {

// With fewer, a convolution's taps are too short to be read one by one, and are copied side by
// side.
constexpr int64_t kLeastChannels = 16;
constexpr int kFirstSpatial = 2;

Op Checked(const pengdnn_tensor* image, const pengdnn_tensor* weights, const pengdnn_window* window,
           const pengdnn_output* output, int threads) {
  Op op({output, {Tensor::Checked(image, 0, "x"), Tensor::Checked(weights, 1, "weights")}},
        threads);
  const auto& tensors = op.signature.tensors;
  const Tensor &out = tensors[kOut], &x = tensors[kX], &filter = tensors[kW];
  CheckImages(x, out);
  Require(filter.rank() == x.rank(), "the tensors differ in rank");
  Require(window, "the window is NULL");
  const int64_t groups = window->groups;
  Require(groups > 0 && filter.dims[0] % groups == 0 && Times(groups, filter.dims[1]) == x.dims[1],
          "the channels of x and the weights do not fit the groups");
  Require(out.dims[1] == filter.dims[0], "the output must have the channels of the weights");
  return op;
}

Window WindowOf(const Op& op, const pengdnn_window* window) {
  const auto& tensors = op.signature.tensors;
  return CheckedWindow(tensors[kX], tensors[kOut], &tensors[kW].dims[2], window);
}

// As [groups, taps..., channels, outputs].
Tensor Filters(const Op& op, int64_t groups) {
  Tensor filter = op.signature.tensors[kW];
  filter.SplitAxis(0, groups);
  for (const int axis : {2, 1}) filter.MoveAxis(axis, filter.rank() - 1);
  return filter;
}

// The filters' taps: their count, the first that a window has, and the steps to its others.
Sizes AllTaps(const Window& window) {
  const int64_t line = window[2].taps, plane = Times(window[1].taps, line);
  return {Times(window[0].taps, plane), 0, plane, line, 1};
}

Product ByGroups(Op& op, int64_t groups) {
  Product product(op, 1);
  std::vector<Tensor>& tensors = product.tensors;
  if (Tensor& image = tensors[kX]; tensors[kW].dims[1] > 1 && image.strides[1] != 1) {
    const Tensor copy = op.Temporary(image.dtype, image, 1);
    op.Copy(copy, image);
    image = copy;
  }
  op.packing = Packing::For(product.types, Filters(op, groups), tensors[kW].rank() - 2);
  tensors[kW] = tensors[kOut];
  for (Tensor& tensor : tensors) {
    tensor = ChannelsLast(tensor);
    tensor.SplitAxis(kSpatialAxes + 1, groups);
    tensor.MoveAxis(kSpatialAxes + 1, 0);
  }
  tensors[kW] = op.packing->packed;
  return product;
}

// In f32 whatever the types, as no multiplier for narrow ones works across groups.
void AddDepthwise(Op& op, const Window& window) {
  Signature& signature = op.signature;
  const Tensor x = signature.tensors[kX], w = signature.tensors[kW];
  const int64_t channels = x.dims[1], taps = AllTaps(window)[0];
  op.packing = Packing{Filters(op, channels), x.rank() - 2, 1, 1};
  const Tensor shifts = signature.Take(PENGDNN_ADD, 1);
  Arguments arguments{{"x", ChannelsLast(op.AsFloats(x, 1))},
                      {"w", op.AsMatrix({w.source, w.dtype, {taps, channels}, {1, taps}})},
                      {"shifts", {shifts.source, shifts.dtype, {channels}, {1}, shifts.offset}},
                      {"floor", signature.TakeFloor()},
                      {"window", NumbersOf(window)},
                      {"shape", Numbers({0, 0})}};
  op.Produce(1, [&](const Tensor& out) {
    arguments["out"] = ChannelsLast(out);
    op.Add("depthwise", arguments);
  });
}

void AddConvolution(Product product, const Window& window, const Sizes& taps, bool is_shallow) {
  product.arguments["window"] = NumbersOf(window);
  product.arguments["taps"] = Numbers(taps);
  product.arguments["is_shallow"] = Numbers({is_shallow});
  product.AddPass("convolution." + product.types, 1);
}

// Outputs that are a stride apart meet the same taps, and so are a convolution of their own, whose
// taps run backwards. This adds one for each choice of a first output along the remaining axes.
void AddPhases(Product product, Window window, Sizes taps, int axis) {
  if (axis == kSpatialAxes) return AddConvolution(product, window, taps, false);
  const Slide whole = window[axis];
  const int64_t common = std::gcd(whole.stride, whole.dilation), step = whole.stride / common;
  const int64_t first_tap = taps[1], pitch = taps[kFirstSpatial + axis];
  for (int64_t start = 0; start < std::min(whole.stride, whole.outputs); ++start) {
    const auto gap = [&](int64_t tap) { return tap * whole.dilation - whole.before - start; };
    int64_t last = whole.taps - 1;
    while (last >= 0 && gap(last) % whole.stride != 0) --last;
    const int64_t outputs = CeilDiv(whole.outputs - start, whole.stride);
    const int64_t count = last < 0 ? 0 : last / step + 1;
    window[axis] = {outputs, count, 1, whole.dilation / common, gap(last) / whole.stride};
    taps[1] = first_tap + last * pitch, taps[kFirstSpatial + axis] = -step * pitch;
    Product phase = product;
    for (size_t i = 0; i < phase.tensors.size(); ++i) {
      if (i == kX || i == kW) continue;
      phase.tensors[i].Slice(kFirstSpatial + axis, start, outputs, whole.stride);
    }
    AddPhases(phase, window, taps, axis + 1);
  }
}

}  // namespace

extern "C" pengdnn_status pengdnn_create_convolution(const pengdnn_tensor* x,
                                                     const pengdnn_tensor* weights,
                                                     const pengdnn_window* window,
                                                     const pengdnn_output* output, int threads,
                                                     pengdnn_op** made) {
  return Create(made, [&] {
    Op op = Checked(x, weights, window, output, threads);
    const Window slides = WindowOf(op, window);
    const int64_t groups = window->groups, channels = weights->dims[1];
    if (groups > 1 && channels == 1 && weights->dims[0] == groups) {
      AddDepthwise(op, slides);
    } else {
      AddConvolution(ByGroups(op, groups), slides, AllTaps(slides), channels < kLeastChannels);
    }
    return op;
  });
}

extern "C" pengdnn_status pengdnn_create_deconvolution(const pengdnn_tensor* x,
                                                       const pengdnn_tensor* weights,
                                                       const pengdnn_window* window,
                                                       const pengdnn_output* output, int threads,
                                                       pengdnn_op** made) {
  return Create(made, [&] {
    Op op = Checked(x, weights, window, output, threads);
    if (x->type != PENGDNN_F32 || weights->type != PENGDNN_F32)
      throw Refused("a deconvolution takes f32");
    const Window slides = WindowOf(op, window);
    AddPhases(ByGroups(op, window->groups), slides, AllTaps(slides), 0);
    return op;
  });
}

}  // namespace pengdnn::clib
