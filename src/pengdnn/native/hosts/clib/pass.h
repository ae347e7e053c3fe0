// One program, planned ahead, and where its arguments are in memory.
#pragma once

#include <map>

#include "hosts/clib/jobs.h"

namespace pengdnn::clib {

// By the names that programs give them. Those with more axes than the program takes are stacks of
// matrices, and the program runs once for each matrix.
using Arguments = std::map<std::string, Tensor>;

// An argument that only tells a program some integers.
inline Tensor Numbers(const Sizes& numbers) {
  return {kConstants, DType::kAny, numbers, Sizes(numbers.size(), 0)};
}

// Every program's first argument. clib/post_ops.py reads it.
struct Call {
  const void* const* inputs;
  int64_t matrix;
  const Jobs::Job* jobs;
  const Jobs::Step* steps;
  const void* own[-kConstants];  // By their Source, which counts back from the end.
};

class Pass {
 public:
  // It takes the first form of the program that the arguments fit.
  Pass(const std::string& program, Arguments arguments, Sizes stack, Jobs jobs, int threads);

  int64_t ScratchBytes() const { return scratch_bytes_; }
  // It fills in the call's matrix and table.
  void Run(Call& call, char* scratch, const pengdnn_threads* threads) const;

 private:
  void RunMatrices(Call call, int64_t first, int64_t end, Threads& threads, char* scratch) const;

  Sizes stack_;
  Jobs jobs_;
  int threads_;
  int64_t matrices_ = 1, scratch_bytes_, bytes_for_one_thread_;
  bool shares_matrices_;
  // What the program reads or writes, by the number of its buffer. The strides are the stack's.
  std::vector<std::pair<size_t, Tensor>> placed_;
  std::unique_ptr<pengdnn::Run> planned_;
  std::unique_ptr<CostEstimate> cost_ = std::make_unique<CostEstimate>();
};

}  // namespace pengdnn::clib
