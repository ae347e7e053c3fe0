#include "hosts/clib/jobs.h"

#include <algorithm>

#include "hosts/clib/catalogue.h"

namespace pengdnn::clib {
namespace {

// Fewer rows than this would not divide evenly among threads, so the columns are cut instead.
constexpr int64_t kLeastCutRows = 64;
constexpr Jobs::Place kUnused{kOperandRoom, 0, 0, {}};

Jobs::Place PlaceOf(const Tensor& tensor) {
  Jobs::Place place{tensor.source, ItemSize(tensor.dtype), tensor.offset, {}};
  std::reverse_copy(tensor.strides.begin(), tensor.strides.end(), place.strides);
  return place;
}

bool IsRowOfFloats(const Tensor& tensor) { return tensor.IsFloatsAlong(-1); }

}  // namespace

void Jobs::Add(std::vector<Tensor> tensors, size_t x, const std::deque<PostOp>& post_ops) {
  Collapse(tensors, 1);
  most_post_ops = std::max<int64_t>(most_post_ops, post_ops.size());
  const Tensor &out = tensors[0], *result = &tensors[x];
  const Tensor result_room{kResultRoom, DType::kF32, {}, {}};
  const Tensor operand_room{kOperandRoom, DType::kF32, {}, {}};
  const int64_t first_step = steps.size();
  const auto copy = [&](const Tensor& to, const Tensor& from) {
    const void* routine = RoutineNamed(NameOf(from.dtype) + "." + NameOf(to.dtype));
    steps.push_back({routine, 0, 0, PlaceOf(to), PlaceOf(from), kUnused});
    return &to;
  };

  const bool converts_twice = out.dtype != DType::kF32 && out.dtype != result->dtype;
  if (post_ops.empty() ? converts_twice && result->dtype != DType::kF32 : !IsRowOfFloats(*result)) {
    result = copy(result_room, *result);
  }
  const bool has_integers = out.dtype == DType::kI32 || ItemSize(out.dtype) == 1;
  for (auto op = post_ops.begin(); op != post_ops.end(); ++op) {
    const Tensor* y = op->tensor || op->function == PENGDNN_SUM ? &tensors[op->tensor] : result;
    const bool is_column = y != result && y->dtype == DType::kF32 && y->stride(-1) == 0;
    if (y != result && !is_column && !IsRowOfFloats(*y)) y = copy(operand_room, *y);
    // Before a rounding, a function's last bit can decide between two whole numbers.
    const bool is_exact =
        has_integers || std::any_of(op + 1, post_ops.end(), [](const auto& later) {
          return later.function == PENGDNN_ROUND;
        });
    const std::string name = std::to_string(op->function);
    const void* form = RoutineNamed(name + (is_column ? ".column" : is_exact ? ".exact" : ""));
    const Tensor& to = op + 1 == post_ops.end() && IsRowOfFloats(out) ? out : result_room;
    steps.push_back({form ? form : RoutineNamed(name), op->alpha, op->beta, PlaceOf(to),
                     PlaceOf(*result), y == result ? kUnused : PlaceOf(*y)});
    result = &to;
  }
  if (result != &out) copy(out, *result);

  const int64_t rows = out.Count(0, out.rank() - 1);
  const bool cuts_rows = rows >= std::min(kLeastCutRows, out.dim(-1));
  jobs.push_back({first_step, static_cast<int64_t>(steps.size()), out.rank(), rows, cuts_rows, {}});
  std::reverse_copy(out.dims.begin(), out.dims.end(), jobs.back().dims);
}

}  // namespace pengdnn::clib
