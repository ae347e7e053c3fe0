// Uses of oneDNN's API that benchdnn does not make. Prints what went wrong, if anything.
#include <omp.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <oneapi/dnnl/dnnl.hpp>
#include <string>
#include <thread>
#include <vector>

using dnnl::memory;
using tag = memory::format_tag;

namespace {

constexpr long kDepth = 96, kColumns = 200;
const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
std::atomic<int> failures{0};

void Expect(bool condition, const char* what) {
  if (!condition && failures++ < 5) std::printf("wrong: %s\n", what);
}

memory::desc Floats(const memory::dims& dims, tag layout = tag::ab) {
  return {dims, memory::data_type::f32, layout};
}

// Small integers, so that every sum is exact.
std::vector<float> Numbers(long count, int seed) {
  std::vector<float> numbers(count);
  for (long i = 0; i < count; ++i) numbers[i] = (i * 7 + i / 13 + seed) % 9 - 4;
  return numbers;
}

// y = relu(x @ weights + y), which needs scratch.
struct Layer {
  Layer(const memory::desc& x, const memory::desc& weights_layout) : source(x) {
    dnnl::post_ops post_ops;
    post_ops.append_sum();
    post_ops.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
    dnnl::primitive_attr attributes;
    attributes.set_post_ops(post_ops);
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    description = {engine, x, weights_layout, Floats({x.get_dims()[0], kColumns}), attributes};
    Expect(std::string(description.impl_info_str()).rfind("pengdnn:", 0) == 0, "not on pengdnn");
    primitive = dnnl::matmul(description);
    memory plain(Floats({kDepth, kColumns}), engine, weights.data());
    packed = memory(description.weights_desc(), engine);
    dnnl::stream stream(engine);
    dnnl::reorder(plain, packed).execute(stream, plain, packed);
    stream.wait();
  }

  // `first` and `pitch` place the rows of x in its buffer.
  void Check(const char* what, int seed, long first = 0, long pitch = kDepth) const {
    const bool is_late = source.get_dims()[0] == DNNL_RUNTIME_DIM_VAL;
    const long rows = is_late ? seed % 45 : source.get_dims()[0];
    std::vector<float> x = Numbers(first + rows * pitch, seed), y = Numbers(rows * kColumns, seed);
    std::vector<float> expected = y;
    for (long i = 0; i < rows * kColumns; ++i) {
      for (long k = 0; k < kDepth; ++k) {
        expected[i] += x[first + i / kColumns * pitch + k] * weights[k * kColumns + i % kColumns];
      }
      expected[i] = std::max(expected[i], 0.0f);
    }
    dnnl::stream stream(engine);
    primitive.execute(
        stream, {{DNNL_ARG_SRC, {is_late ? Floats({rows, kDepth}) : source, engine, x.data()}},
                 {DNNL_ARG_WEIGHTS, packed},
                 {DNNL_ARG_DST, {Floats({rows, kColumns}), engine, y.data()}},
                 {DNNL_ARG_SCRATCHPAD, {description.scratchpad_desc(), engine}}});
    stream.wait();
    Expect(y == expected, what);
  }

  memory::desc source;
  std::vector<float> weights = Numbers(kDepth * kColumns, 1);
  dnnl::matmul::primitive_desc description;
  dnnl::matmul primitive;
  memory packed;
};

template <class Client>
void FromEightThreads(Client client) {
  std::vector<std::thread> threads;
  for (int i = 0; i < 8; ++i) {
    threads.emplace_back([=] {
      for (int turn = 0; turn < 25; ++turn) client(i * 25 + turn);
    });
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace

int main() {
  omp_set_num_threads(3);
  const memory::desc any = Floats({kDepth, kColumns}, tag::any);
  const Layer layer(Floats({50, kDepth}), any);
  Expect(layer.description.scratchpad_desc().get_size() > 0, "the layer has no scratch");
  FromEightThreads([&](int seed) { layer.Check("eight threads at once", seed); });

  const Layer late(Floats({DNNL_RUNTIME_DIM_VAL, kDepth}), any);
  FromEightThreads([&](int seed) { late.Check("more run-time sizes than are remembered", seed); });

#pragma omp parallel num_threads(2)
  layer.Check("inside an OpenMP region", omp_get_thread_num());

  Layer(Floats({1, kDepth}), layer.description.weights_desc()).Check("another batch's layout", 0);

  const memory::desc part = Floats({12, 128}).submemory_desc({9, kDepth}, {2, 5});
  Layer(part, any).Check("part of a larger tensor", 0, 2 * 128 + 5, 128);
  return failures > 0;
}
