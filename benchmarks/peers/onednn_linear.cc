// oneDNN's layer with bias and ReLU at its best: weights reordered once into the layout it asks
// for, the scratchpad allocated once, and the calls made from a C loop. With a scale for each
// column, it is u8 by s8 to u8.
#include <oneapi/dnnl/dnnl.hpp>
#include <unordered_map>

using dnnl::memory;
using tag = memory::format_tag;
using type = memory::data_type;

namespace {

const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
dnnl::stream stream(engine);

struct Layer {
  dnnl::primitive primitive;
  std::vector<dnnl_exec_arg_t> arguments;
  std::unordered_map<int, memory> memories;
};

template <class Primitive>
Layer* Create(memory x, memory weights, memory bias, memory out, memory scales) {
  constexpr bool kIsMatmul = std::is_same_v<Primitive, dnnl::matmul>;
  dnnl::post_ops relu;
  relu.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(relu);
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  if (scales) attributes.set_scales_mask(DNNL_ARG_WEIGHTS, kIsMatmul ? 2 : 1);
  const memory::desc any(weights.get_desc().get_dims(), weights.get_desc().get_data_type(),
                         tag::any);
  typename Primitive::primitive_desc description;
  if constexpr (kIsMatmul) {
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
  if (scales) layer->memories[DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS] = scales;
  for (const auto& [role, buffer] : layer->memories)
    layer->arguments.push_back({role, buffer.get()});
  return layer;
}

}  // namespace

extern "C" Layer* create(bool as_matmul, long m, long k, long n, void* x, void* weights_kn,
                         float* bias, void* out, float* column_scales) {
  const type rows = column_scales ? type::u8 : type::f32;
  const type weights = column_scales ? type::s8 : type::f32;
  const memory source({{m, k}, rows, tag::ab}, engine, x);
  const memory result({{m, n}, rows, tag::ab}, engine, out);
  const memory::desc vector({n}, type::f32, tag::a);
  const memory scales = column_scales ? memory(vector, engine, column_scales) : memory();
  if (as_matmul) {
    return Create<dnnl::matmul>(source, {{{k, n}, weights, tag::ab}, engine, weights_kn},
                                {vector.reshape({1, n}), engine, bias}, result, scales);
  }
  return Create<dnnl::inner_product_forward>(source,
                                             {{{n, k}, weights, tag::ba}, engine, weights_kn},
                                             {vector, engine, bias}, result, scales);
}

extern "C" void run(Layer* layer, long times) {
  for (long i = 0; i < times; ++i) {
    dnnl_primitive_execute(layer->primitive.get(), stream.get(), layer->arguments.size(),
                           layer->arguments.data());
  }
}

extern "C" void destroy(Layer* layer) { delete layer; }
