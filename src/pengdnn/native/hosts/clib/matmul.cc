#include <algorithm>

#include "hosts/clib/api.h"
#include "hosts/clib/product.h"

namespace pengdnn::clib {

// Up to this many columns would leave a tile mostly idle, and up to this many rows would not pay
// for turning a transposed B. Dot products take both. Measured on AMD Zen 3.
constexpr int64_t kThin = 4;

extern "C" pengdnn_status pengdnn_create_matmul(const pengdnn_tensor* a, const pengdnn_tensor* b,
                                                int packed, const pengdnn_output* output,
                                                int threads, pengdnn_op** made) {
  return Create(made, [&] {
    Op op({output, {Tensor::Checked(a, 0, "a"), Tensor::Checked(b, 1, "b")}}, threads);
    const Tensor out = op.signature.tensors[kOut], left = op.signature.tensors[kX];
    Tensor right = op.signature.tensors[kW];
    Require(std::min({out.rank(), left.rank(), right.rank()}) >= 2, "a matrix needs two axes");
    Require(left.dim(-1) == right.dim(-2), "the inner sizes of a and b differ");
    Require(left.dim(-2) == out.dim(-2) && right.dim(-1) == out.dim(-1),
            "the output must have the rows of a and the columns of b");

    Product product(op, out.rank() - 1);
    std::vector<Tensor>& tensors = product.tensors;
    const bool is_f32 = product.types == "f32.f32", is_thin = is_f32 && out.dim(-1) <= kThin;
    if (packed) {
      op.packing = is_thin ? Packing{right, 0, 1, 1} : Packing::For(product.types, right, 0);
      right = op.packing->packed;
      if (is_thin) {
        right.SetAxis(-2, left.dim(-1), 1);
        right.SetAxis(-1, out.dim(-1), left.dim(-1));
      }
    }

    // As many axes as all tensors allow become rows, if they meet the same matrix of b.
    tensors[kW] = right;
    tensors[kX].SetAxis(-1, 1, 0);
    tensors[kX].Broadcast(out.dims, "a");
    for (const int axis : {-2, -1}) tensors[kW].SetAxis(axis, 1, 0);
    tensors[kW].Broadcast(out.dims, "b");
    Collapse(tensors, 1);
    if (tensors[kW].stride(-2) != 0) {
      for (Tensor& tensor : tensors) tensor.InsertAxis(tensor.rank() - 1);
    }
    tensors[kX].SetAxis(-1, left.dim(-1), left.stride(-1));
    for (const int axis : {-2, -1}) tensors[kW].SetAxis(axis, right.dim(axis), right.stride(axis));

    const int stacked = tensors[kOut].rank() - 2;
    const bool has_few_rows = is_f32 && !packed && tensors[kOut].dim(-2) <= kThin &&
                              right.stride(-2) == 1 && right.stride(-1) != 1;
    if (!is_thin && !has_few_rows) {
      product.AddPass((packed ? "packed." : "matmul.") + product.types, stacked);
      return op;
    }

    // Each row of the output is then one product of the stack: x is a matrix, and w a vector.
    if (is_thin) {
      for (size_t i = 0; i < tensors.size(); ++i) {
        if (i != kX) tensors[i].Transpose();
      }
    } else {
      std::swap(tensors[kX], tensors[kW]);
      tensors[kX].Transpose();
    }
    for (size_t i = 0; i < tensors.size(); ++i) tensors[i].InsertAxis(stacked + (i != kX));
    tensors[kX].dims[stacked] = tensors[kOut].dims[stacked];
    product.AddPass("dots", stacked + 1);
    return op;
  });
}

}  // namespace pengdnn::clib
