// The classes of problem on which a tuned kernel of oneDNN's is faster than ours.
// `make bench-onednn` measures those that AVX2 has. The others follow from the instructions' rates.
#pragma once

#include "cpu/pengdnn/problem.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {

// Declines a slow problem, but only if the implementation that would get it is a tuned one.
void leave_to_faster(problem_t& problem, bool is_slow);
// Reorder and sum have no iterator that could skip us, so we must decline while that is asked.
bool is_asking_for_a_rival();

// Whether the source or the destination is not f32. A JIT kernel converts in the same pass.
bool is_narrow(const primitive_desc_t& pd);

bool is_slow_product(const primitive_desc_t& pd, dim_t rows);
bool is_slow_convolution(const convolution_pd_t& pd);
bool is_slow_deconvolution(const deconvolution_pd_t& pd);
bool is_slow_softmax(const softmax_pd_t& pd);
bool is_slow_pooling(const pooling_pd_t& pd);

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
