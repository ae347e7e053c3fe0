#include "hosts/clib/steps.h"

#include <algorithm>

#include "hosts/clib/catalogue.h"
#include "hosts/clib/moves.h"

namespace pengdnn::clib {
namespace {

// A program would take longer to start than a row of this many elements takes to copy.
constexpr int64_t kShortRow = 256;

// Threads share out blocks, so a program never splits its own.
struct OneThread final : Threads {
  int Count() const override { return 1; }
};

void Bind(Run& run, size_t argument, const Matrix& x) {
  const int64_t size = ItemSize(x.dtype);
  const int64_t dims[] = {x.rows, x.columns};
  const int64_t strides[] = {x.row_stride * size, x.column_stride * size};
  run.Bind(argument, {nullptr, x.dtype, 2, dims, strides});
}

// Short rows would leave vectors part-filled, so they become one long row where they can.
void Flatten(Matrix& out, std::vector<Matrix>& operands) {
  const auto step = [](const Matrix& x) { return x.columns == 1 ? x.row_stride : x.column_stride; };
  const auto is_flat = [&](const Matrix& x) {
    return step(x) <= 1 && x.row_stride == x.columns * step(x);
  };
  const auto flatten = [&](Matrix& x) {
    x = {x.place, x.dtype, 1, x.rows * x.columns, 0, step(x)};
  };
  if (out.rows == 1 || step(operands[0]) != 1 || !is_flat(out)) return;
  if (!std::all_of(operands.begin(), operands.end(), is_flat)) return;
  flatten(out);
  std::for_each(operands.begin(), operands.end(), flatten);
}

}  // namespace

Matrix Matrix::Of(const Tensor& tensor, int64_t rows, int64_t columns) {
  const int64_t size = ItemSize(tensor.dtype);
  Place place{tensor.buffer, tensor.offset * size, tensor.strides};
  for (int64_t& step : place.bytes_per_index) step *= size;
  return {place, tensor.dtype, rows, columns, tensor.stride(-2), tensor.stride(-1)};
}

Matrix Matrix::Row(int64_t index) const {
  Matrix row = *this;
  row.place.bytes += index * row_stride * ItemSize(dtype);
  row.rows = 1;
  return row;
}

Matrix Steps::Scratch(Room room, DType dtype, int64_t rows, int64_t columns) {
  int64_t& bytes = resources_.room_bytes[room];
  bytes = std::max(bytes, Times(rows, columns) * ItemSize(dtype));
  return {{{Buffer::kRoom, room}}, dtype, rows, columns, columns, 1};
}

Matrix Steps::Constant(float value, int64_t columns) {
  std::vector<float>& constants = resources_.constants;
  const int64_t start = constants.size() * sizeof value;
  constants.insert(constants.end(), columns, value);
  return {{{Buffer::kConstants}, start}, DType::kF32, 1, columns, 0, 1};
}

void Steps::Call(const std::string& name, const Matrix& out, const std::vector<Matrix>& arguments) {
  const Program& program = ProgramNamed(name);
  OneThread thread;
  Run run(program, thread);
  std::vector<Place> places;
  for (const Matrix& argument : arguments) {
    Bind(run, places.size(), argument);
    places.push_back(argument.place);
  }
  const int64_t gap = out.rows > 1 ? out.row_stride - out.columns : 0;
  run.Bind(places.size(), {nullptr, DType::kAny, 1, &gap, nullptr});
  run.Plan();

  places.resize(program.arguments.size(), {{Buffer::kNone}});
  places.push_back(out.place);
  places.push_back(Scratch(kShared, DType::kU8, 1, run.Value(program.shared_bytes)).place);
  Scratch(kWorkspace, DType::kU8, 1, run.Value(program.scratch_bytes));
  Sizes sizes(program.size_count);
  for (int64_t slot = 0; slot < program.size_count; ++slot) sizes[slot] = run.Value({~slot});
  for (const auto& phase : program.phases) {
    const int64_t count = run.Value(phase.tasks);
    if (count > 0) list.push_back({program.TaskAt(phase.entry), count, sizes, places});
  }
  cycles += run.Work();
}

void Steps::Map(std::string program, Matrix out, std::vector<Matrix> operands,
                const std::vector<float>& numbers) {
  Flatten(out, operands);
  if (operands.size() > 1 && !operands[1].HasContiguousRows()) program += ".column";
  for (const float number : numbers) operands.push_back(Constant(number));
  Call(program, out, operands);
}

void Steps::Copy(const Matrix& to, const Matrix& from) {
  if (to.dtype == from.dtype) {
    if (to.IsRowMajor() && from.HasContiguousRows()) {
      if (to.rows == 1 && to.columns <= kShortRow) {
        cycles += to.columns;
        return list.push_back(
            StepOf(Stretch{to.columns * ItemSize(to.dtype)}, {to.place, from.place}));
      }
      return Map("convert." + NameOf(from.dtype) + "." + NameOf(to.dtype), to, {from});
    }
    return Move(to, from);
  }
  if (to.dtype != DType::kF32 && from.dtype != DType::kF32) return Copy(to, Floats(from, kOperand));
  if (!to.IsRowMajor()) {
    // A conversion is to f32 or from it, so the two sides never need the same room.
    const Matrix converted =
        Scratch(to.dtype == DType::kF32 ? kOperand : kRaw, to.dtype, to.rows, to.columns);
    Copy(converted, from);
    return Move(to, converted);
  }
  Map("convert." + NameOf(from.dtype) + "." + NameOf(to.dtype), to,
      {Contiguous(from, from.dtype == DType::kF32 ? kOperand : kRaw)});
}

Matrix Steps::Contiguous(const Matrix& x, Room room) {
  if (x.HasContiguousRows()) return x;
  const Matrix copy = Scratch(room, x.dtype, x.rows, x.columns);
  Move(copy, x);
  return copy;
}

Matrix Steps::Floats(const Matrix& x, Room room) {
  if (x.dtype == DType::kF32) return Contiguous(x, room);
  const Matrix copy = Scratch(room, DType::kF32, x.rows, x.columns);
  Copy(copy, x);
  return copy;
}

void Steps::Move(const Matrix& to, const Matrix& from) {
  if (to.dtype == DType::kF32 && to.rows > 1 && to.columns > 1) {
    if (to.IsRowMajor() && from.row_stride == 1) return Call("turn", to, {from});
    if (to.Transposed().IsRowMajor() && from.column_stride == 1) {
      return Call("turn", to.Transposed(), {from.Transposed()});
    }
  }
  const Movement movement{ItemSize(to.dtype), to.rows,         to.columns,        to.row_stride,
                          to.column_stride,   from.row_stride, from.column_stride};
  list.push_back(StepOf(movement, {to.place, from.place}));
  cycles += to.rows * to.columns;
}

}  // namespace pengdnn::clib
