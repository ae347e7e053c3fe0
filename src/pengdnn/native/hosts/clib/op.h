// An operation: its output cut into blocks, the steps for each, and their division among threads.
#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <vector>

#include "hosts/clib/packing.h"
#include "hosts/clib/steps.h"

namespace pengdnn::clib {

// How blocks may be cut from a matrix. The defaults suit elementwise work.
struct Grain {
  // A block's sizes are multiples of these, but at the edges.
  int64_t row_step = 1, column_step = 64;
  // The rest applies where several steps pass a block on, which should then stay in cache.
  int64_t elements = 2048;
  int64_t least_rows = 1;
  int64_t most_rows = std::numeric_limits<int32_t>::max(), most_columns = most_rows;
};

// Work on a batch of matrices.
struct Work {
  // The first is the output. Their last two axes are the rows and the columns.
  std::vector<Tensor> tensors;
  Grain grain;
  // Takes each tensor's part of a block.
  std::function<void(Steps&, const std::vector<Matrix>&)> write;
};

class Op {
 public:
  Op(const std::vector<Tensor>& signature, const std::vector<Work>& works, int threads);

  size_t ScratchBytes() const;
  void Run(const void* const* inputs, void* out, void* scratch,
           const pengdnn_threads* threads) const;

  std::optional<Packing> packing;

 private:
  struct Grid {
    Sizes dims;
    int64_t block_rows, block_columns, blocks;
    // By whether the block is short of rows, and of columns.
    std::vector<Step> steps[2][2];
  };
  struct Call;

  void AddGrid(const Work& work, bool has_several_steps);
  void RunShare(const Call& call, int worker) const;

  std::vector<bool> input_is_empty_;
  int workers_;
  std::vector<Grid> grids_;
  Resources resources_;
  std::array<int64_t, kRooms + 1> room_starts_{};
};

}  // namespace pengdnn::clib
