#include "hosts/clib/chain.h"

#include <algorithm>
#include <iterator>
#include <limits>

namespace pengdnn::clib {
namespace {

// Programs' names, in the order of pengdnn_function.
constexpr const char* kWithoutOperand[] = {
    "relu",  "leaky_relu", "elu",  "sigmoid",      "tanh",       "gelu", "gelu_tanh",
    "swish", "softplus",   "mish", "hard_sigmoid", "hard_swish", "exp",  "log",
    "sqrt",  "square",     "abs",  "round",        "linear",     "clip", "sum"};
constexpr const char* kWithOperand[] = {"add", "sub", "mul", "div", "max", "min"};

bool HasOperand(pengdnn_function function) { return function >= PENGDNN_ADD; }

bool IsApproximate(pengdnn_function function) {
  return (function >= PENGDNN_ELU && function <= PENGDNN_MISH) || function == PENGDNN_EXP ||
         function == PENGDNN_LOG;
}

// Null for an unknown function.
const char* ProgramOf(pengdnn_function function) {
  const size_t without = function - PENGDNN_RELU, with = function - PENGDNN_ADD;
  if (without < std::size(kWithoutOperand)) return kWithoutOperand[without];
  return with < std::size(kWithOperand) ? kWithOperand[with] : nullptr;
}

}  // namespace

Signature Signature::Checked(const pengdnn_output* output, std::vector<Tensor> inputs) {
  Require(output, "output is NULL");
  const Tensor out = Tensor::Checked(&output->tensor, {Buffer::kOutput}, "the output");
  Require(!out.OverlapsItself(), "the output's strides make its elements overlap");
  Require(output->post_op_count >= 0, "post_op_count is negative");
  Require(output->post_ops || output->post_op_count == 0, "post_ops is NULL");

  Signature signature{std::move(inputs), {}};
  std::vector<Tensor>& tensors = signature.tensors;
  tensors.insert(tensors.begin(), out);
  for (int i = 0; i < output->post_op_count; ++i) {
    const pengdnn_post_op& post_op = output->post_ops[i];
    const std::string name = "post_ops[" + std::to_string(i) + "]";
    if (!ProgramOf(post_op.function)) throw BadArgument(name + " has an unknown function");
    const int tensor = HasOperand(post_op.function) ? tensors.size() : 0;
    signature.post_ops.push_back({post_op.function, post_op.alpha, post_op.beta, tensor});
    if (tensor == 0) continue;
    const std::string operand = "the operand of " + name;
    tensors.push_back(Tensor::Checked(&post_op.operand, {Buffer::kInput, tensor - 1}, operand));
    tensors.back().Broadcast(out.dims, operand);
  }
  return signature;
}

Matrix Chain::TakeFactor() {
  if (IsEmpty() || next_->function != PENGDNN_MUL) return steps_.Constant(1);
  const Matrix& y = blocks_[next_->tensor];
  if (!y.RepeatsOneRow() || !y.RepeatsOneColumn() || y.dtype != DType::kF32) {
    return steps_.Constant(1);
  }
  ++next_;
  return y.Row(0).Column(0);
}

Matrix Chain::TakeScales() { return TakeRow(PENGDNN_MUL, 1, kScale); }

// Adding -0 changes nothing, not even a zero's sign.
Matrix Chain::TakeShifts() { return TakeRow(PENGDNN_ADD, -0.0f, kShift); }

Matrix Chain::TakeRow(pengdnn_function function, float neutral, Room room) {
  if (IsEmpty() || next_->function != function || !blocks_[next_->tensor].RepeatsOneRow()) {
    return steps_.Constant(neutral, blocks_[0].columns);
  }
  return steps_.Floats(blocks_[next_++->tensor].Row(0), room);
}

Matrix Chain::TakeFloor() {
  const bool is_relu = !IsEmpty() && next_->function == PENGDNN_RELU;
  next_ += is_relu;
  return steps_.Constant(is_relu ? 0 : -std::numeric_limits<float>::infinity());
}

Matrix Chain::Destination(DType dtype) {
  const Matrix& out = blocks_[0];
  const bool needs_old_output =
      std::any_of(next_, end_, [](const PostOp& op) { return op.function == PENGDNN_SUM; });
  if (out.dtype == dtype && out.IsRowMajor() && !needs_old_output) return out;
  return steps_.Scratch(kResult, dtype, out.rows, out.columns);
}

void Chain::Finish(Matrix x) {
  while (!IsEmpty()) {
    std::vector<Matrix> operands = {steps_.Floats(x, kResult)};
    const PostOp& op = *next_++;
    if (HasOperand(op.function) || op.function == PENGDNN_SUM) {
      operands.push_back(Operand(blocks_[op.tensor], kOperand));
    }
    x = Destination();
    const std::string form = IsApproximate(op.function) && RoundsLater() ? ".exact" : "";
    steps_.Map(ProgramOf(op.function) + form, x, operands, {op.alpha, op.beta});
  }
  if (x.place.buffer.kind != Buffer::kOutput) steps_.Copy(blocks_[0], x);
}

// If so, a function's last bit can decide between two whole numbers.
bool Chain::RoundsLater() const {
  const DType out = blocks_[0].dtype;
  return out == DType::kI32 || out == DType::kI8 || out == DType::kU8 ||
         std::any_of(next_, end_, [](const PostOp& op) { return op.function == PENGDNN_ROUND; });
}

// As f32. What is broadcast is converted once, and stays broadcast.
Matrix Chain::Operand(const Matrix& y, Room room) {
  const bool one_row = y.RepeatsOneRow(), one_column = y.RepeatsOneColumn();
  Matrix distinct = one_row ? y.Row(0) : y;
  if (one_column) distinct = distinct.Column(0);
  const Matrix floats = steps_.Floats(distinct, room);
  return {floats.place,      floats.dtype, y.rows, y.columns, one_row ? 0 : floats.row_stride,
          one_column ? 0 : 1};
}

}  // namespace pengdnn::clib
