// Post-ops. A kernel takes the first few if it can, and the rest pass over the block in cache.
#pragma once

#include <vector>

#include "hosts/clib/steps.h"

namespace pengdnn::clib {

struct PostOp {
  pengdnn_function function;
  float alpha, beta;
  int tensor;  // Its operand's position among the operation's tensors.
};

// An operation's output and inputs, in that order, and its post-ops.
struct Signature {
  std::vector<Tensor> tensors;
  std::vector<PostOp> post_ops;

  // The post-ops' operands follow `inputs`, and have been broadcast.
  static Signature Checked(const pengdnn_output* output, std::vector<Tensor> inputs);
};

class Chain {
 public:
  // `blocks` has the block of each of the signature's tensors.
  Chain(Steps& steps, const std::vector<PostOp>& post_ops, const std::vector<Matrix>& blocks)
      : steps_(steps), next_(post_ops.begin()), end_(post_ops.end()), blocks_(blocks) {}

  bool IsEmpty() const { return next_ == end_; }

  // Each gives the operand of the next post-op and drops it, or a neutral one if that does not fit.
  Matrix TakeFactor();  // A MUL by one number.
  Matrix TakeScales();  // A MUL by one row.
  Matrix TakeShifts();  // An ADD of one row.
  Matrix TakeFloor();   // A RELU, as the least value.

  // Where the step before the remaining post-ops should write.
  Matrix Destination(DType dtype = DType::kF32);
  // Applies the remaining post-ops, and leaves the result in the output.
  void Finish(Matrix x);

 private:
  Matrix TakeRow(pengdnn_function function, float neutral, Room room);
  bool RoundsLater() const;
  Matrix Operand(const Matrix& y, Room room);

  Steps& steps_;
  std::vector<PostOp>::const_iterator next_, end_;
  const std::vector<Matrix>& blocks_;
};

}  // namespace pengdnn::clib
