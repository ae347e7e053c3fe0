// An operation: one program, planned ahead, and where its arguments are in the caller's memory.
#pragma once

#include <map>
#include <optional>

#include "hosts/clib/jobs.h"
#include "hosts/clib/packing.h"

namespace pengdnn::clib {

// By the names that programs give them. Those with more axes than the program takes are stacks of
// matrices, and the program runs once for each matrix.
using Arguments = std::map<std::string, Tensor>;

// An argument that only tells a program some sizes.
inline Tensor Numbers(const Sizes& sizes) {
  return {kConstants, DType::kAny, sizes, Sizes(sizes.size(), 0)};
}

class Op {
 public:
  // It takes the first form of the program that the arguments fit.
  Op(const std::string& program, Arguments arguments, Sizes stack, Signature signature, Jobs jobs,
     int threads);

  // Computes the first tensor of each part from its second, by the post-ops. By default the one
  // part is all of the signature's tensors.
  static Op Elementwise(Signature signature, int threads,
                        std::vector<std::vector<Tensor>> parts = {});

  size_t ScratchBytes() const { return scratch_bytes_; }
  void Run(const void* const* inputs, void* out, void* scratch,
           const pengdnn_threads* threads) const;

  std::optional<Packing> packing;

 private:
  struct Call;

  void RunMatrices(Call call, int64_t first, int64_t end, Threads& threads, char* scratch) const;

  const Sizes stack_;
  const Signature signature_;
  const Jobs jobs_;
  int threads_;
  int64_t matrices_ = 1, scratch_bytes_, bytes_for_one_thread_;
  bool shares_matrices_;
  // What the program reads or writes, by the number of its buffer. The strides are the stack's.
  std::vector<std::pair<size_t, Tensor>> placed_;
  std::unique_ptr<pengdnn::Run> planned_;
  std::unique_ptr<CostEstimate> cost_ = std::make_unique<CostEstimate>();
};

}  // namespace pengdnn::clib
