// oneDNN's convolution with bias and ReLU, and its pooling, at their best: all arrays are reordered
// once, outside the timing, into the layouts that it chooses or that the caller names.
#include <oneapi/dnnl/dnnl.hpp>
#include <vector>

using dnnl::algorithm;
using dnnl::memory;
using tag = memory::format_tag;

namespace {

const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
dnnl::stream queue(cpu);
constexpr auto kInference = dnnl::prop_kind::forward_inference;
constexpr tag kLayouts[] = {tag::nhwc, tag::nChw8c, tag::nChw16c, tag::any};

// A square image and window, as in benchmarks/convolution.py.
struct Problem {
  long batch, side, channels, outputs, taps, stride, padding, groups;

  memory::dims In() const { return {batch, channels, side, side}; }
  memory::dims Out() const {
    const long result = (side + 2 * padding - taps) / stride + 1;
    return {batch, outputs, result, result};
  }
};

memory::desc Laid(const memory::dims& dims, tag layout) {
  return {dims, memory::data_type::f32, layout};
}

struct Prepared {
  dnnl::primitive primitive;
  std::vector<memory> memories;
  std::vector<dnnl_exec_arg_t> arguments;

  void Bind(int role, const memory::desc& wanted, memory given = {}) {
    memory& own = memories.emplace_back(wanted, cpu);
    if (given) dnnl::reorder(given, own).execute(queue, given, own);
    arguments.push_back({role, own.get()});
  }

  void Run() {
    dnnl_primitive_execute(primitive.get(), queue.get(), arguments.size(), arguments.data());
  }

  // Runs once, to leave in `out` a result that the benchmark can check.
  Prepared* Finish(const dnnl::primitive_desc& made, const Problem& p, float* x, float* out) {
    primitive = dnnl::primitive(made);
    Bind(DNNL_ARG_SRC, made.src_desc(), {Laid(p.In(), tag::nhwc), cpu, x});
    Bind(DNNL_ARG_SCRATCHPAD, made.scratchpad_desc());
    Bind(DNNL_ARG_DST, made.dst_desc());
    Run();
    memory result(Laid(p.Out(), tag::nhwc), cpu, out);
    dnnl::reorder(memories.back(), result).execute(queue, memories.back(), result);
    return this;
  }
};

dnnl::primitive_attr OwnScratchpad() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

// Nothing, or a reference loop that would only make the benchmark longer.
bool IsNoRival(const dnnl::primitive_desc& made) {
  return !made || std::string(made.impl_info_str()).rfind("ref", 0) == 0;
}

}  // namespace

extern "C" Prepared* convolution(const Problem& p, int layout, float* x, float* out, float* weights,
                                 float* bias) {
  dnnl::post_ops relu;
  relu.append_eltwise(algorithm::eltwise_relu, 0, 0);
  auto attributes = OwnScratchpad();
  attributes.set_post_ops(relu);
  memory::dims filters{p.outputs / p.groups, p.channels / p.groups, p.taps, p.taps};
  if (p.groups > 1) filters.insert(filters.begin(), p.groups);
  const memory::dims strides(2, p.stride), padding(2, p.padding);
  const dnnl::convolution_forward::primitive_desc made(
      cpu, kInference, algorithm::convolution_auto, Laid(p.In(), kLayouts[layout]),
      Laid(filters, tag::any), Laid({p.outputs}, tag::a), Laid(p.Out(), kLayouts[layout]), strides,
      padding, padding, attributes, /*allow_empty=*/true);
  if (IsNoRival(made)) return nullptr;
  auto* prepared = new Prepared;
  prepared->Bind(DNNL_ARG_WEIGHTS, made.weights_desc(),
                 {Laid(filters, p.groups > 1 ? tag::hwigo : tag::hwio), cpu, weights});
  prepared->Bind(DNNL_ARG_BIAS, made.bias_desc(), {made.bias_desc(), cpu, bias});
  return prepared->Finish(made, p, x, out);
}

extern "C" Prepared* pooling(const Problem& p, int layout, float* x, float* out, bool is_max) {
  if (kLayouts[layout] == tag::any) return nullptr;
  const memory::dims strides(2, p.stride), taps(2, p.taps), gaps(2, 0), padding(2, p.padding);
  const dnnl::pooling_forward::primitive_desc made(
      cpu, kInference, is_max ? algorithm::pooling_max : algorithm::pooling_avg_exclude_padding,
      Laid(p.In(), kLayouts[layout]), Laid(p.Out(), kLayouts[layout]), strides, taps, gaps, padding,
      padding, OwnScratchpad(), /*allow_empty=*/true);
  return IsNoRival(made) ? nullptr : (new Prepared)->Finish(made, p, x, out);
}

extern "C" void run(Prepared* prepared, long times) {
  for (long i = 0; i < times; ++i) prepared->Run();
}

extern "C" void destroy(Prepared* prepared) { delete prepared; }
