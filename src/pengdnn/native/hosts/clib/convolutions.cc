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

struct Layer {
  Layer(const pengdnn_tensor* x, const pengdnn_tensor* weights, const pengdnn_window* given,
        const pengdnn_output* output, int threads)
      : op({output, {Tensor::Checked(x, 0, "x"), Tensor::Checked(weights, 1, "weights")}}, threads),
        product(Checked(given), 1) {
    std::vector<Tensor>& tensors = product.tensors;
    Tensor filter = tensors[kW], &image = tensors[kX];
    const int last = filter.rank();
    if (filter.dims[1] > 1 && image.strides[1] != 1) {
      const Tensor copy = op.Temporary(image.dtype, image, 1);
      op.Copy(copy, image);
      image = copy;
    }
    tensors[kW] = tensors[kOut];
    for (Tensor& tensor : tensors) {
      tensor = ChannelsLast(tensor);
      tensor.SplitAxis(kSpatialAxes + 1, given->groups);
      tensor.MoveAxis(kSpatialAxes + 1, 0);
    }
    filter.SplitAxis(0, given->groups);
    filter.MoveAxis(2, last);
    filter.MoveAxis(1, last);
    op.packing = Packing::For(product.types, filter, last - 2);
    tensors[kW] = op.packing->packed;
  }

  Op& Checked(const pengdnn_window* given) {
    const auto& tensors = op.signature.tensors;
    const Tensor &out = tensors[kOut], &x = tensors[kX], &filter = tensors[kW];
    CheckImages(x, out);
    Require(filter.rank() == x.rank(), "the tensors differ in rank");
    window = CheckedWindow(x, out, &filter.dims[2], given);
    const int64_t groups = given->groups;
    Require(
        groups > 0 && filter.dims[0] % groups == 0 && Times(groups, filter.dims[1]) == x.dims[1],
        "the channels of x and the weights do not fit the groups");
    Require(out.dims[1] == filter.dims[0], "the output must have the channels of the weights");
    return op;
  }

  // The filters' taps: their count, the first that a window has, and the steps to its others.
  Sizes AllTaps() const {
    const int64_t line = window[2].taps, plane = window[1].taps * line;
    return {window[0].taps * plane, 0, plane, line, 1};
  }

  Op op;
  Window window;
  Product product;
};

void AddConvolution(Product& product, const Window& window, const Sizes& taps, bool is_shallow) {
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
    Layer layer(x, weights, window, output, threads);
    AddConvolution(layer.product, layer.window, layer.AllTaps(), weights->dims[1] < kLeastChannels);
    return std::move(layer.op);
  });
}

extern "C" pengdnn_status pengdnn_create_deconvolution(const pengdnn_tensor* x,
                                                       const pengdnn_tensor* weights,
                                                       const pengdnn_window* window,
                                                       const pengdnn_output* output, int threads,
                                                       pengdnn_op** made) {
  return Create(made, [&] {
    Layer layer(x, weights, window, output, threads);
    if (layer.product.types != "f32.f32") throw Refused("a deconvolution takes f32");
    AddPhases(layer.product, layer.window, layer.AllTaps(), 0);
    return std::move(layer.op);
  });
}

}  // namespace pengdnn::clib
