// Matmul and convolution.
#include <algorithm>

#include "hosts/clib/api.h"
#include "hosts/clib/catalogue.h"

namespace pengdnn::clib {
namespace {

// Up to this many columns would leave a tile mostly idle, and up to this many rows would not pay
// for turning a transposed B. Dot products take both. Measured on AMD Zen 3.
constexpr int64_t kThin = 4;
// With fewer, a convolution's taps are too short to be read one by one, and are copied side by
// side.
constexpr int64_t kLeastChannels = 16;

// Positions among a product's tensors.
enum { kOut, kX, kW };

class Product {
 public:
  // `axis` has the output's columns.
  Product(Signature signature, int axis)
      : tensors(signature.tensors), signature_(std::move(signature)) {
    types = NameOf(tensors[kX].dtype) + "." + NameOf(tensors[kW].dtype);
    // An s32 output with no post-ops gets the sums as they are, and not through a float.
    const bool has_bytes = tensors[kW].dtype == DType::kI8;
    if (has_bytes && tensors[kOut].dtype == DType::kI32 && signature_.post_ops.empty()) {
      result_ = DType::kI32;
    }
    if (has_bytes) {
      arguments["keeps_sums"] = signature_.Number(result_ == DType::kI32);
      for (const char* name : {"first_factor", "second_factor"}) {
        const Tensor factor = signature_.Take(PENGDNN_MUL, -1);
        arguments[name] = {factor.source, factor.dtype, {1, 1}, {0, 0}, factor.offset};
      }
    }
    tensors.push_back(has_bytes ? signature_.Take(PENGDNN_MUL, axis) : tensors[kOut]);
    tensors.push_back(signature_.Take(PENGDNN_ADD, axis));
    arguments["floor"] = signature_.TakeFloor();
  }

  // A program that takes packed weights says in its last argument how they are packed.
  Packing PackingFor(const Tensor& plain, int tap_axes) const {
    const auto& sizes = ProgramNamed("packed." + types).arguments.back().dims;
    return {plain, tap_axes, sizes[0].word, sizes[1].word};
  }

  // Once all the tensors but x and w have the output's shape, and the first `stacked` axes are
  // those of a stack of products.
  Op Plan(const std::string& program, int stacked, const std::optional<Packing>& packing,
          int threads) {
    const Tensor& out = tensors[kOut];
    const int64_t rows = out.Count(stacked, out.rank() - 1);
    // A form cannot take a tensor whose rows are unevenly spaced.
    const auto add_as_matrix = [&](const char* name, Tensor tensor) {
      if (tensor.MergeAxes(stacked, tensor.rank() - 1)) arguments[name] = tensor;
    };
    add_as_matrix("out", out);
    add_as_matrix("scales", tensors.end()[-2]);
    add_as_matrix("shifts", tensors.end()[-1]);
    const Tensor x = arguments["x"] = tensors[kX];
    arguments["w"] = tensors[kW];
    arguments["shape"] = Numbers({rows, out.dim(-1)});
    if (packing) arguments["packing"] = Numbers({packing->panel_columns, packing->depth_group});

    Jobs jobs;
    tensors[kX] = tensors[kW] = TileLike(out, result_);
    jobs.Add(tensors, kX, signature_.post_ops);
    jobs.Add({TileLike(x, x.dtype), x}, 1);
    const Sizes stack(out.dims.begin(), out.dims.begin() + stacked);
    Op op(program, std::move(arguments), stack, std::move(signature_), std::move(jobs), threads);
    op.packing = packing;
    return op;
  }

  // The signature's, and then the scales and the shifts that the program applies.
  std::vector<Tensor> tensors;
  Arguments arguments;
  std::string types;

 private:
  Signature signature_;
  DType result_ = DType::kF32;
};

}  // namespace

extern "C" pengdnn_status pengdnn_create_matmul(const pengdnn_tensor* a, const pengdnn_tensor* b,
                                                int packed, const pengdnn_output* output,
                                                int threads, pengdnn_op** op) {
  return Create(op, [&] {
    Signature signature(output, {Tensor::Checked(a, 0, "a"), Tensor::Checked(b, 1, "b")});
    const Tensor out = signature.tensors[kOut], left = signature.tensors[kX];
    Tensor right = signature.tensors[kW];
    Require(std::min({out.rank(), left.rank(), right.rank()}) >= 2, "a matrix needs two axes");
    Require(left.dim(-1) == right.dim(-2), "the inner sizes of a and b differ");
    Require(left.dim(-2) == out.dim(-2) && right.dim(-1) == out.dim(-1),
            "the output must have the rows of a and the columns of b");

    Product product(std::move(signature), out.rank() - 1);
    std::vector<Tensor>& tensors = product.tensors;
    const bool is_f32 = product.types == "f32.f32", is_thin = is_f32 && out.dim(-1) <= kThin;
    std::optional<Packing> packing;
    if (packed) {
      packing = is_thin ? Packing{right, 0, 1, 1} : product.PackingFor(right, 0);
      right = packing->packed;
      if (is_thin) {
        right.SetAxis(-2, left.dim(-1), 1);
        right.SetAxis(-1, out.dim(-1), left.dim(-1));
      }
    }

    // As many axes as all tensors allow become rows, if they meet the same matrix of b.
    tensors[kW] = right;
    tensors[kX].SetAxis(-1, 1, 0);
    tensors[kX].Broadcast(out.dims, "a");
    for (const int axis : {-2, -1}) tensors[kW].SetAxis(axis, 1, 0);
    tensors[kW].Broadcast(out.dims, "b");
    Collapse(tensors, 1);
    if (tensors[kW].stride(-2) != 0) {
      for (Tensor& tensor : tensors) tensor.InsertAxis(tensor.rank() - 1);
    }
    tensors[kX].SetAxis(-1, left.dim(-1), left.stride(-1));
    for (const int axis : {-2, -1}) tensors[kW].SetAxis(axis, right.dim(axis), right.stride(axis));

    const int stacked = tensors[kOut].rank() - 2;
    const bool has_few_rows = is_f32 && !packed && tensors[kOut].dim(-2) <= kThin &&
                              right.stride(-2) == 1 && right.stride(-1) != 1;
    if (!is_thin && !has_few_rows) {
      return product.Plan((packed ? "packed." : "matmul.") + product.types, stacked, packing,
                          threads);
    }

    // Each row of the output is then one product of the stack: x is a matrix, and w a vector.
    if (is_thin) {
      for (size_t i = 0; i < tensors.size(); ++i) {
        if (i != kX) tensors[i].Transpose();
      }
    } else {
      std::swap(tensors[kX], tensors[kW]);
      tensors[kX].Transpose();
    }
    for (size_t i = 0; i < tensors.size(); ++i) tensors[i].InsertAxis(stacked + (i != kX));
    tensors[kX].dims[stacked] = tensors[kOut].dims[stacked];
    return product.Plan("dots", stacked + 1, packing, threads);
  });
}

extern "C" pengdnn_status pengdnn_create_convolution(const pengdnn_tensor* x,
                                                     const pengdnn_tensor* weights,
                                                     const pengdnn_window* window,
                                                     const pengdnn_output* output, int threads,
                                                     pengdnn_op** op) {
  return Create(op, [&] {
    Signature signature(output,
                        {Tensor::Checked(x, 0, "x"), Tensor::Checked(weights, 1, "weights")});
    const Tensor out = signature.tensors[kOut], image = signature.tensors[kX];
    Tensor filter = signature.tensors[kW];
    const int rank = image.rank(), space = rank - 2;
    Require(space >= 1 && space <= 3, "x must have one to three spatial axes");
    Require(filter.rank() == rank && out.rank() == rank, "the tensors differ in rank");
    Require(window && window->strides && window->dilations && window->padding_before,
            "the window, or one of its arrays, is NULL");
    const int64_t groups = window->groups, channels = filter.dims[1];
    Require(groups > 0 && filter.dims[0] % groups == 0 && Times(groups, channels) == image.dims[1],
            "the channels of x and the weights do not fit the groups");
    Require(out.dims[0] == image.dims[0] && out.dims[1] == filter.dims[0],
            "the output must have the batch of x and the channels of the weights");
    if (channels > 1 && image.strides[1] != 1 && !image.IsEmpty()) {
      throw Refused("the channels of x must have a stride of 1");
    }

    // Programs have three spatial axes. For each: the outputs, taps, stride, dilation and padding.
    Sizes slides;
    for (int i = space - 3; i < space; ++i) {
      if (i < 0) {
        slides.insert(slides.end(), {1, 1, 1, 1, 0});
        continue;
      }
      const int64_t stride = window->strides[i], dilation = window->dilations[i];
      Require(stride > 0 && dilation > 0, "strides and dilations must be positive");
      Require(window->padding_before[i] >= 0, "the padding is negative");
      Times(out.dims[2 + i], stride), Times(filter.dims[2 + i], dilation);
      slides.insert(slides.end(), {out.dims[2 + i], filter.dims[2 + i], stride, dilation,
                                   Times(window->padding_before[i], 1)});
    }

    // The groups are a stack, so everything becomes [groups, batch, space..., channels of a group].
    Product product(std::move(signature), 1);
    std::vector<Tensor>& tensors = product.tensors;
    tensors[kW] = out;
    for (Tensor& tensor : tensors) {
      tensor.SplitAxis(1, groups);
      tensor.MoveAxis(2, rank);
      tensor.MoveAxis(1, 0);
    }
    for (int i = space; i < 3; ++i) tensors[kX].InsertAxis(2);
    filter.SplitAxis(0, groups);
    filter.MoveAxis(2, rank);
    filter.MoveAxis(1, rank);
    const Packing packing = product.PackingFor(filter, space);
    tensors[kW] = packing.packed;
    product.arguments["window"] = Numbers(slides);
    product.arguments["is_shallow"] = Numbers({channels < kLeastChannels});
    return product.Plan("convolution." + product.types, 1, packing, threads);
  });
}

}  // namespace pengdnn::clib
