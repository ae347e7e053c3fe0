// What matmul and convolution share: the post-ops that their programs take in, and their pass.
#pragma once

#include "hosts/clib/op.h"

namespace pengdnn::clib {

// Positions among a product's tensors.
enum { kOut, kX, kW };

class Product {
 public:
  // `axis` has the output's columns.
  Product(Op& op, int axis);

  // Once all the tensors but x and w have the output's shape, and the first `stacked` axes are
  // those of a stack of products.
  void AddPass(const std::string& program, int stacked) const;

  // The signature's, and then the scales and the shifts that the program applies.
  std::vector<Tensor> tensors;
  Arguments arguments;
  const std::string types;

 private:
  Op& op_;
  DType result_ = DType::kF32;
};

}  // namespace pengdnn::clib
