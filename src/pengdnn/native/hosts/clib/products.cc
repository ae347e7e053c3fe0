// Matmul, and convolution as a matmul of patches.
#include <algorithm>

#include "hosts/clib/catalogue.h"
#include "hosts/clib/chain.h"
#include "hosts/clib/moves.h"
#include "hosts/clib/operations.h"

namespace pengdnn::clib {
namespace {

// Up to this many columns would leave a tile mostly idle, and up to this many rows would not pay
// for turning a transposed B. Dot products take both. Measured on AMD Zen 3, like the rest.
constexpr int64_t kNarrow = 4;
// A block of sums, and a copy of its part of A or B, each take about a quarter of a small L2.
constexpr int64_t kBlockElements = 32 << 10;
constexpr int64_t kCopiedBytes = 128 << 10;
// Enough that reading B once for each block costs little.
constexpr int64_t kBlockRows = 240;

// Positions in a product's signature.
enum { kOut, kA, kB };

// A batch of products whose A and B, as tensors, have the output's shape: A repeats its first
// column, and B its first row.
class Product {
 public:
  Product(DType a, DType b, int64_t columns)
      : program_("matmul." + NameOf(a) + "." + NameOf(b)),
        sums_(b == DType::kI8 ? DType::kI32 : DType::kF32),
        is_f32_(a == DType::kF32),
        is_narrow_(is_f32_ && columns <= kNarrow) {
    const auto& tile = ProgramNamed(program_).arguments.back().dims;
    grain_ = {tile[0].word, tile[1].word, kBlockElements, kBlockRows};
    panel_columns_ = is_narrow_ ? 1 : tile[2].word;
    depth_group_ = is_narrow_ ? 1 : tile[3].word;
  }

  int64_t depth = 0, a_depth_stride = 1, b_depth_stride = 1;
  std::optional<Packing> packing;
  // If it is set, A is made of these, and the last tensor counts the pixels.
  std::optional<Patches> patches;

  // Gives the packed weights as [matrices..., 1, N], with the strides of their panels' starts.
  Tensor Pack(const Tensor& plain, int tap_axes) {
    packing = {plain, tap_axes, panel_columns_, depth_group_};
    Tensor packed = plain;
    packed.dims.resize(plain.rank() - 2 - tap_axes);
    packed.dims.push_back(packing->MatrixElements());
    packed.strides = RowMajor(packed.dims);
    packed.dims.back() = plain.dim(-1);
    packed.strides.back() = packing->Depth();
    for (int axis = 0; axis < packed.rank() - 1; ++axis) {
      if (packed.dims[axis] == 1) packed.strides[axis] = 0;
    }
    packed.InsertAxis(packed.rank() - 1);
    b_depth_stride = 1;
    return packed;
  }

  Op Plan(const Signature& signature, std::vector<Tensor> tensors, int threads) const {
    Collapse(tensors, 1);
    if (tensors[kB].stride(-2) != 0) {
      for (Tensor& tensor : tensors) tensor.InsertAxis(tensor.rank() - 1);
    }
    const bool has_few_rows = tensors[kOut].dim(-2) <= kNarrow;
    const int64_t row_bytes = std::max<int64_t>(depth, 1) * ItemSize(tensors[kB].dtype);
    Grain grain = grain_;
    if (patches || a_depth_stride != 1) {
      grain.most_rows = std::max(kCopiedBytes / row_bytes, 8 * grain.row_step);
    }
    if (!packing && !ReadsInPlace(tensors[kB].stride(-1)) && !(is_f32_ && has_few_rows)) {
      grain.most_columns = kCopiedBytes / row_bytes;
    }
    const auto write = [&](Steps& steps, const std::vector<Matrix>& blocks) {
      Chain chain(steps, signature.post_ops, blocks);
      Matrix b = blocks[kB];
      b.rows = depth, b.row_stride = b_depth_stride;
      Multiply(steps, chain, RowsOfA(steps, blocks), b, has_few_rows);
    };
    Op op(signature.tensors, {{std::move(tensors), grain, write}}, threads);
    op.packing = packing;
    return op;
  }

 private:
  Matrix RowsOfA(Steps& steps, const std::vector<Matrix>& blocks) const {
    Matrix a = blocks[kA];
    a.columns = depth, a.column_stride = a_depth_stride;
    if (patches) {
      Patches rows = *patches;
      rows.rows = a.rows;
      const Matrix copy = steps.Scratch(kLeft, a.dtype, a.rows, depth);
      steps.list.push_back(StepOf(rows, {copy.place, a.place, blocks.back().place}));
      a = copy;
    }
    a = steps.Contiguous(a, kLeft);
    for (Step& step : steps.list) step.depends_on_rows_alone = true;
    return a;
  }

  void Multiply(Steps& steps, Chain& chain, const Matrix& a, const Matrix& b,
                bool has_few_rows) const {
    if (sums_ == DType::kI32) {
      const Matrix sums = chain.IsEmpty() ? chain.Destination(sums_)
                                          : steps.Scratch(kResult, sums_, a.rows, b.columns);
      Tiles(steps, sums, a, b, {});
      if (chain.IsEmpty()) return chain.Finish(sums);
      const std::vector<Matrix> arguments = {sums,
                                             chain.TakeFactor(),
                                             chain.TakeFactor(),
                                             chain.TakeScales(),
                                             chain.TakeShifts(),
                                             chain.TakeFloor()};
      const Matrix result = chain.Destination();
      steps.Call("dequantize", result, arguments);
      return chain.Finish(result);
    }

    const Matrix shifts = chain.TakeShifts(), floor = chain.TakeFloor();
    const Matrix result = chain.Destination();
    if (is_narrow_) {
      const Matrix columns = steps.Contiguous(b.Transposed(), kRight);
      for (int64_t j = 0; j < b.columns; ++j) {
        Matrix shift = shifts.Column(j);
        shift.rows = a.rows, shift.row_stride = 0;
        steps.Call("dots", result.Column(j), {a, columns.Row(j), shift, floor});
      }
    } else if (is_f32_ && has_few_rows && !packing && b_depth_stride == 1) {
      for (int64_t i = 0; i < a.rows; ++i) {
        steps.Call("dots", result.Row(i).Transposed(),
                   {b.Transposed(), a.Row(i), shifts.Transposed(), floor});
      }
    } else {
      Tiles(steps, result, a, b, {shifts, floor});
    }
    chain.Finish(result);
  }

  void Tiles(Steps& steps, const Matrix& out, const Matrix& a, const Matrix& b,
             std::vector<Matrix> arguments) const {
    if (ReadsInPlace(b.column_stride)) {
      arguments.insert(arguments.begin(), {a, b});
      return steps.Call("matmul.plain", out, arguments);
    }
    const int64_t elements = RoundUp(b.columns, panel_columns_) * RoundUp(depth, depth_group_);
    Matrix panels{b.place, b.dtype, 1, elements, 0, 1};
    if (!packing) {
      const bool is_turned = !b.HasContiguousRows() && b.Transposed().HasContiguousRows();
      const Matrix plain = is_turned ? b : steps.Contiguous(b, kRaw);
      panels = steps.Scratch(kRight, b.dtype, 1, std::max<int64_t>(elements, 1));
      steps.Call("pack." + NameOf(b.dtype) + "." + std::to_string(panel_columns_) + "x" +
                     std::to_string(depth_group_) + (is_turned ? ".turned" : ""),
                 panels, {plain});
    }
    // Panels have no shape, so one more argument says how many columns they hold.
    const Matrix columns{{{Buffer::kNone}}, b.dtype, 1, b.columns, 0, 1};
    arguments.insert(arguments.begin(), {a, panels, columns});
    steps.Call(program_, out, arguments);
  }

  bool ReadsInPlace(int64_t b_column_stride) const {
    return is_f32_ && !packing && b_column_stride == 1;
  }

  std::string program_;
  DType sums_;
  bool is_f32_, is_narrow_;
  Grain grain_;
  int64_t panel_columns_, depth_group_;
};

// As `Product` takes it.
void RepeatFirst(Tensor& tensor, int axis) {
  tensor.dims[tensor.rank() + axis] = 1;
  tensor.strides[tensor.rank() + axis] = 0;
}

Patches::Axis WindowAxis(const Signature& signature, const pengdnn_window& window, int number) {
  const Tensor &out = signature.tensors[kOut], &x = signature.tensors[kA];
  const Patches::Axis axis{x.dims[2 + number],
                           out.dims[2 + number],
                           signature.tensors[kB].dims[2 + number],
                           window.strides[number],
                           window.dilations[number],
                           window.padding_before[number],
                           x.strides[2 + number] * ItemSize(x.dtype)};
  Require(axis.stride > 0 && axis.dilation > 0, "strides and dilations must be positive");
  Require(axis.padding >= 0, "the padding is negative");
  Times(axis.outputs, axis.stride), Times(axis.taps, axis.dilation), Times(axis.padding, 1);
  return axis;
}

}  // namespace

Op Matmul(const pengdnn_tensor* a, const pengdnn_tensor* b, bool packed,
          const pengdnn_output* output, int threads) {
  const Signature signature = Signature::Checked(
      output,
      {Tensor::Checked(a, {Buffer::kInput, 0}, "a"), Tensor::Checked(b, {Buffer::kInput, 1}, "b")});
  std::vector<Tensor> tensors = signature.tensors;
  Tensor &out = tensors[kOut], &left = tensors[kA], &right = tensors[kB];
  Require(std::min({out.rank(), left.rank(), right.rank()}) >= 2, "a matrix needs two axes");
  Require(left.dim(-1) == right.dim(-2), "the inner sizes of a and b differ");
  Require(left.dim(-2) == out.dim(-2) && right.dim(-1) == out.dim(-1),
          "the output must have the rows of a and the columns of b");

  Product product(left.dtype, right.dtype, out.dim(-1));
  product.depth = left.dim(-1);
  if (product.depth > 1) {
    product.a_depth_stride = left.stride(-1);
    product.b_depth_stride = right.stride(-2);
  }
  if (packed) right = product.Pack(right, 0);
  RepeatFirst(left, -1);
  RepeatFirst(right, -2);
  left.Broadcast(out.dims, "a");
  right.Broadcast(out.dims, "b");
  return product.Plan(signature, tensors, threads);
}

Op Convolution(const pengdnn_tensor* x, const pengdnn_tensor* weights, const pengdnn_window* window,
               const pengdnn_output* output, int threads) {
  const Signature signature =
      Signature::Checked(output, {Tensor::Checked(x, {Buffer::kInput, 0}, "x"),
                                  Tensor::Checked(weights, {Buffer::kInput, 1}, "weights")});
  std::vector<Tensor> tensors = signature.tensors;
  Tensor image = tensors[kA], filter = tensors[kB];
  const int rank = image.rank(), space = rank - 2;
  Require(space >= 1 && space <= 3, "x must have one to three spatial axes");
  Require(filter.rank() == rank && tensors[kOut].rank() == rank, "the tensors differ in rank");
  Require(window && window->strides && window->dilations && window->padding_before,
          "the window, or one of its arrays, is NULL");
  const int64_t groups = window->groups, channels = filter.dims[1];
  Require(groups > 0 && filter.dims[0] % groups == 0 && Times(groups, channels) == image.dims[1],
          "the channels of x and the weights do not fit the groups");
  Require(tensors[kOut].dims[0] == image.dims[0] && tensors[kOut].dims[1] == filter.dims[0],
          "the output must have the batch of x and the channels of the weights");
  if (channels > 1 && image.strides[1] != 1 && !image.IsEmpty()) {
    throw Refused("the channels of x must have a stride of 1");
  }

  // Everything becomes [groups, batch, space..., channels of a group].
  const auto regroup = [&](Tensor& tensor) {
    tensor.SplitAxis(1, groups);
    tensor.MoveAxis(2, rank);
    tensor.MoveAxis(1, 0);
  };
  tensors[kB] = tensors[kOut];
  std::for_each(tensors.begin(), tensors.end(), regroup);
  const Sizes shape = tensors[kOut].dims;

  Product product(image.dtype, filter.dtype, shape.back());
  filter.SplitAxis(0, groups);
  filter.MoveAxis(2, rank);
  filter.MoveAxis(1, rank);
  tensors[kB] = product.Pack(filter, space);
  for (int i = 0; i < space; ++i) tensors[kB].InsertAxis(1);
  tensors[kB].Broadcast(shape, "the weights");

  const int64_t size = ItemSize(image.dtype);
  Patches patches{{}, image.strides[0] * size, channels * size, product.packing->TapDepth() * size};
  Tensor& a = tensors[kA];
  a.dims = shape, a.strides.back() = 0;
  bool is_pointwise = true;
  for (int i = 0; i < space; ++i) {
    const auto& axis = patches.axes[3 - space + i] = WindowAxis(signature, *window, i);
    is_pointwise &=
        axis.taps == 1 && axis.padding == 0 && (axis.outputs - 1) * axis.stride < axis.inputs;
    if (is_pointwise) a.strides[2 + i] *= axis.outputs > 1 ? axis.stride : 0;
  }
  product.depth = is_pointwise ? channels : product.packing->Depth();
  if (!is_pointwise) {
    product.patches = patches;
    std::fill(a.strides.begin() + 1, a.strides.end(), 0);
    Tensor pixels{{Buffer::kNone}, DType::kU8, shape, RowMajor({shape.begin(), shape.end() - 1})};
    pixels.strides[0] = 0;
    pixels.strides.push_back(0);
    tensors.push_back(pixels);
  }
  return product.Plan(signature, tensors, threads);
}

}  // namespace pengdnn::clib
