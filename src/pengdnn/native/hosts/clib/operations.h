// Each function checks a description and plans its operation. pengdnn.h says what they compute.
#pragma once

#include "hosts/clib/op.h"

namespace pengdnn::clib {

// In products.cc.
Op Matmul(const pengdnn_tensor* a, const pengdnn_tensor* b, bool packed,
          const pengdnn_output* output, int threads);
Op Convolution(const pengdnn_tensor* x, const pengdnn_tensor* weights, const pengdnn_window* window,
               const pengdnn_output* output, int threads);

// In passes.cc.
Op Elementwise(const pengdnn_tensor* x, const pengdnn_output* output, int threads);
Op Softmax(const pengdnn_tensor* x, int axis, const pengdnn_output* output, int threads);
Op LayerNorm(const pengdnn_tensor* x, float epsilon, const pengdnn_output* output, int threads);
Op Concat(const pengdnn_tensor* parts, int count, int axis, const pengdnn_output* output,
          int threads);

}  // namespace pengdnn::clib
