// An operation: passes in order, and the temporaries between them. Most have one pass and none.
#pragma once

#include <optional>

#include "hosts/clib/packing.h"
#include "hosts/clib/pass.h"

namespace pengdnn::clib {

class Op {
 public:
  Op(Signature signature, int threads);

  void Add(const std::string& program, Arguments arguments, Sizes stack = {}, Jobs jobs = {});
  // One pass, which computes the first tensor of each part from its second.
  void Compute(std::vector<std::vector<Tensor>> parts, const std::deque<PostOp>& post_ops = {});
  void Copy(const Tensor& to, const Tensor& from) { Compute({{to, from}}); }
  // Computes the output from a tensor of its shape, by the signature's post-ops.
  void Finish(const Tensor& result);

  // Dense, with its axes in the order of `like`'s, except that `innermost` is so.
  Tensor Temporary(DType dtype, const Tensor& like, int innermost);
  // The tensor, or a copy, as f32 that is contiguous along an axis.
  Tensor AsFloats(const Tensor& tensor, int axis);
  // The same for a matrix that must be row-major.
  Tensor AsMatrix(const Tensor& tensor);
  // Has `write` add the passes that leave the result in such a tensor, and finishes it.
  template <class Write>
  void Produce(int axis, Write write) {
    const Tensor out = signature.tensors[0];
    if (out.IsFloatsAlong(axis) && signature.post_ops.empty()) return write(out);
    const Tensor result = Temporary(DType::kF32, out, axis);
    write(result);
    Finish(result);
  }

  size_t ScratchBytes() const;
  void Run(const void* const* inputs, void* out, void* scratch,
           const pengdnn_threads* threads) const;

  Signature signature;
  std::optional<Packing> packing;

 private:
  const int threads_;
  std::vector<Pass> passes_;
  int64_t temporary_bytes_ = 0, pass_bytes_ = 0;
};

}  // namespace pengdnn::clib
