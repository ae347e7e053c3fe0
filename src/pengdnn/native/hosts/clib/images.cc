// Pooling and resampling.
#include "hosts/clib/api.h"
#include "hosts/clib/window.h"

namespace pengdnn::clib {
namespace {

Op OnEachChannel(const pengdnn_tensor* x, const pengdnn_output* output, int threads) {
  Op op({output, {Tensor::Checked(x, 0, "x")}}, threads);
  const Tensor &out = op.signature.tensors[0], &image = op.signature.tensors[1];
  CheckImages(image, out);
  Require(out.dims[1] == image.dims[1], "the output must have the channels of x");
  return op;
}

void AddWithImages(Op& op, const std::string& program, Arguments arguments, int space) {
  arguments["x"] = ChannelsLast(op.AsFloats(op.signature.tensors[1], 1), space);
  arguments["shape"] = Numbers({0, 0});
  op.Produce(1, [&](const Tensor& out) {
    arguments["out"] = ChannelsLast(out, space);
    op.Add(program, arguments);
  });
}

// Where each output's centre lies among the inputs, which for the nearest is from their edge.
std::vector<float> Positions(int64_t inputs, int64_t outputs, bool is_linear) {
  std::vector<float> positions(outputs);
  for (int64_t i = 0; i < outputs; ++i) {
    positions[i] = (i + 0.5f) * inputs / outputs - (is_linear ? 0.5f : 0);
  }
  return positions;
}

}  // namespace

extern "C" pengdnn_status pengdnn_create_pool(const pengdnn_tensor* x, pengdnn_pooling kind,
                                              const int64_t* taps, const pengdnn_window* window,
                                              const pengdnn_output* output, int threads,
                                              pengdnn_op** made) {
  return Create(made, [&] {
    constexpr const char* kKinds[] = {"pool.max", "pool.average", "pool.average_with_padding"};
    Require(kind >= PENGDNN_POOL_MAX && kind <= PENGDNN_POOL_AVERAGE_WITH_PADDING,
            "the kind of pool is unknown");
    Op op = OnEachChannel(x, output, threads);
    const auto& tensors = op.signature.tensors;
    const Window slides = CheckedWindow(tensors[1], tensors[0], taps, window);
    AddWithImages(op, kKinds[kind - PENGDNN_POOL_MAX], {{"window", NumbersOf(slides)}},
                  kSpatialAxes);
    return op;
  });
}

extern "C" pengdnn_status pengdnn_create_resampling(const pengdnn_tensor* x, int is_linear,
                                                    const pengdnn_output* output, int threads,
                                                    pengdnn_op** made) {
  return Create(made, [&] {
    constexpr int64_t kLongest = 1 << 23;  // Up to here, an f32 holds a pixel's centre.
    Op op = OnEachChannel(x, output, threads);
    const Tensor out = op.signature.tensors[0], image = op.signature.tensors[1];
    Require(out.IsEmpty() || !image.IsEmpty(), "an empty image has nothing to resample");
    const int space = out.rank() - 2;
    Arguments arguments;
    for (int i = 0; i < space; ++i) {
      const int64_t inputs = image.dims[2 + i], outputs = out.dims[2 + i];
      if (std::max(inputs, outputs) > kLongest) throw Refused("an axis is too long to resample");
      arguments["positions." + std::to_string(i)] =
          op.signature.Constant({outputs}, Positions(inputs, outputs, is_linear));
    }
    const std::string program = is_linear ? "resample.linear." : "resample.nearest.";
    AddWithImages(op, program + std::to_string(space), arguments, space);
    return op;
  });
}

}  // namespace pengdnn::clib
