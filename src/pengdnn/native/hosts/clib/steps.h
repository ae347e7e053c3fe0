// What happens to one block of an output: a list of calls whose sizes are all worked out ahead.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "hosts/clib/tensor.h"

namespace pengdnn::clib {

// The parts of a thread's scratch.
enum Room { kWorkspace, kShared, kResult, kOperand, kRaw, kLeft, kRight, kScale, kShift, kRooms };

// An address that moves with the block.
struct Place {
  Buffer buffer;
  int64_t bytes = 0;
  Sizes bytes_per_index = {};  // For each axis of the index of the block's first element.
};

// A block's part of a tensor, or some scratch.
struct Matrix {
  Place place;
  DType dtype;
  int64_t rows, columns, row_stride, column_stride;

  static Matrix Of(const Tensor& tensor, int64_t rows, int64_t columns);

  bool HasContiguousRows() const { return column_stride == 1 || columns <= 1; }
  // Whether a program can write it.
  bool IsRowMajor() const { return HasContiguousRows() && (row_stride >= columns || rows <= 1); }
  bool RepeatsOneRow() const { return row_stride == 0 || rows == 1; }
  bool RepeatsOneColumn() const { return column_stride == 0 || columns == 1; }

  Matrix Transposed() const { return {place, dtype, columns, rows, column_stride, row_stride}; }
  Matrix Row(int64_t index) const;
  Matrix Column(int64_t index) const { return Transposed().Row(index).Transposed(); }
};

struct Step {
  static constexpr size_t kMostPlaces = 12;

  Task task;
  int64_t count;
  Sizes sizes;
  std::vector<Place> places;
  // Its result serves all the blocks that have the same rows.
  bool depends_on_rows_alone = false;
};

// What all the steps of an operation share.
struct Resources {
  std::vector<float> constants;
  std::array<int64_t, kRooms> room_bytes{};
};

class Steps {
 public:
  explicit Steps(Resources& resources) : resources_(resources) {}

  std::vector<Step> list;
  int64_t cycles = 0;  // A guess.

  Matrix Scratch(Room room, DType dtype, int64_t rows, int64_t columns);
  // One row of a number.
  Matrix Constant(float value, int64_t columns = 1);

  void Call(const std::string& program, const Matrix& out, const std::vector<Matrix>& arguments);
  // Calls an elementwise program. Operands have `out`'s shape, and `numbers` follow them.
  void Map(std::string program, Matrix out, std::vector<Matrix> operands,
           const std::vector<float>& numbers = {});
  // Between any types and strides.
  void Copy(const Matrix& to, const Matrix& from);

  // These give `x` itself where it will do, and otherwise a copy in `room`.
  Matrix Contiguous(const Matrix& x, Room room);
  Matrix Floats(const Matrix& x, Room room);

 private:
  void Move(const Matrix& to, const Matrix& from);

  Resources& resources_;
};

}  // namespace pengdnn::clib
