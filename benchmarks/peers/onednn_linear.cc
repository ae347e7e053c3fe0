// oneDNN's layer with bias and ReLU at its best: weights reordered once into the layout it asks
// for, the scratchpad allocated once, and the calls made from a C loop.
#include <oneapi/dnnl/dnnl.hpp>
#include <unordered_map>

using dnnl::memory;
using tag = memory::format_tag;

namespace {

const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
dnnl::stream stream(engine);

struct Layer {
  dnnl::primitive primitive;
  std::vector<dnnl_exec_arg_t> arguments;
  std::unordered_map<int, memory> memories;
};

memory::desc Floats(const memory::dims& dims, tag layout) {
  return {dims, memory::data_type::f32, layout};
}

template <class Primitive>
Layer* Create(memory x, memory weights, memory bias, memory out) {
  dnnl::post_ops relu;
  relu.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(relu);
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  const auto any = Floats(weights.get_desc().get_dims(), tag::any);
  typename Primitive::primitive_desc description;
  if constexpr (std::is_same_v<Primitive, dnnl::matmul>) {
    description = {engine, x.get_desc(), any, bias.get_desc(), out.get_desc(), attributes};
  } else {
    description = {engine,          dnnl::prop_kind::forward_inference,
                   x.get_desc(),    any,
                   bias.get_desc(), out.get_desc(),
                   attributes};
  }
  memory reordered(description.weights_desc(), engine);
  dnnl::reorder(weights, reordered).execute(stream, weights, reordered);
  stream.wait();
  auto* layer = new Layer{Primitive(description),
                          {},
                          {{DNNL_ARG_SRC, x},
                           {DNNL_ARG_WEIGHTS, reordered},
                           {DNNL_ARG_BIAS, bias},
                           {DNNL_ARG_DST, out},
                           {DNNL_ARG_SCRATCHPAD, {description.scratchpad_desc(), engine}}}};
  for (const auto& [role, buffer] : layer->memories)
    layer->arguments.push_back({role, buffer.get()});
  return layer;
}

}  // namespace

extern "C" Layer* create(bool as_matmul, long m, long k, long n, float* x, float* weights_kn,
                         float* bias, float* out) {
  const memory source(Floats({m, k}, tag::ab), engine, x);
  const memory result(Floats({m, n}, tag::ab), engine, out);
  if (as_matmul) {
    return Create<dnnl::matmul>(source, {Floats({k, n}, tag::ab), engine, weights_kn},
                                {Floats({1, n}, tag::ab), engine, bias}, result);
  }
  return Create<dnnl::inner_product_forward>(source, {Floats({n, k}, tag::ba), engine, weights_kn},
                                             {Floats({n}, tag::a), engine, bias}, result);
}

extern "C" void run(Layer* layer, long times) {
  for (long i = 0; i < times; ++i) {
    dnnl_primitive_execute(layer->primitive.get(), stream.get(), layer->arguments.size(),
                           layer->arguments.data());
  }
}

extern "C" void destroy(Layer* layer) { delete layer; }
