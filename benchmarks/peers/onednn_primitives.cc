// One primitive of whichever oneDNN this is linked to, at its best: operands in the layouts that it
// asks for, the scratchpad allocated once, and the calls made from a C loop.
#include <map>
#include <oneapi/dnnl/dnnl.hpp>
#include <string>

using dnnl::algorithm;
using dnnl::memory;
using tag = memory::format_tag;
using type = memory::data_type;

namespace {

const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
dnnl::stream stream(engine);
constexpr auto kInference = dnnl::prop_kind::forward_inference;

struct Case {
  dnnl::primitive_desc_base description;
  dnnl::primitive primitive;
  std::map<int, memory> memories;
  std::vector<dnnl_exec_arg_t> arguments;
};

memory::desc Plain(const memory::dims& dims, type kind = type::f32) {
  memory::dims strides(dims.size(), 1);
  for (size_t i = dims.size(); i-- > 1;) strides[i - 1] = strides[i] * dims[i];
  return {dims, kind, strides};
}

void Reorder(memory from, memory to) {
  dnnl::reorder(from, to).execute(stream, from, to);
  stream.wait();
}

// The same small numbers in any layout and type.
memory Filled(const memory::desc& layout) {
  const memory plain(Plain(layout.get_dims()), engine), result(layout, engine);
  float* numbers = static_cast<float*>(plain.get_data_handle());
  const int least = layout.get_data_type() == type::u8 ? 0 : -3;
  for (size_t i = 0; i < plain.get_desc().get_size() / sizeof(float); ++i) {
    numbers[i] = least + static_cast<int>((i * 2654435761u >> 13) % 7);
  }
  if (plain.get_desc() == layout) return plain;
  Reorder(plain, result);
  return result;
}

dnnl::primitive_desc_base Describe(const std::string& kind, const long* n) {
  const auto has = [&](const char* word) { return kind.find(word) != std::string::npos; };
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  const auto x = Plain({n[0], n[1]});
  if (has("eltwise")) {
    const auto function = has("sigmoid") ? algorithm::eltwise_logistic
                          : has("gelu")  ? algorithm::eltwise_gelu_erf
                                         : algorithm::eltwise_relu;
    return dnnl::eltwise_forward::primitive_desc(engine, kInference, function, x, x, 0.f, 0.f,
                                                 attributes);
  }
  if (has("softmax")) {
    return dnnl::softmax_forward::primitive_desc(engine, kInference, algorithm::softmax_accurate, x,
                                                 x, 1, attributes);
  }
  if (has("layer norm")) {
    const auto flags = dnnl::normalization_flags::use_scale | dnnl::normalization_flags::use_shift;
    return dnnl::layer_normalization_forward::primitive_desc(engine, kInference, x, x, 1e-5f, flags,
                                                             attributes);
  }
  if (has("concat")) {
    return dnnl::concat::primitive_desc(engine, 1, std::vector(n[2], x), attributes);
  }

  dnnl::post_ops post_ops;
  if (has("sum")) post_ops.append_sum();
  post_ops.append_eltwise(has("gelu") ? algorithm::eltwise_gelu_erf : algorithm::eltwise_relu, 0,
                          0);
  attributes.set_post_ops(post_ops);
  const type source = has("int8") ? type::u8 : type::f32;
  const type weights = has("int8") ? type::s8 : type::f32;
  if (has("convolution")) {  // Channels, filters, the image's side, taps, stride, groups.
    const long side = (n[2] - 1) / n[4] + 1, pad = n[3] / 2, groups = n[5];
    memory::dims filter = {n[1] / groups, n[0] / groups, n[3], n[3]};
    if (groups > 1) filter.insert(filter.begin(), groups);
    return dnnl::convolution_forward::primitive_desc(
        engine, kInference, algorithm::convolution_direct,
        {{1, n[0], n[2], n[2]}, source, tag::any}, {filter, weights, tag::any}, Plain({n[1]}),
        {{1, n[1], side, side}, type::f32, tag::any}, {n[4], n[4]}, {pad, pad}, {pad, pad},
        attributes);
  }
  const tag layout = has("plain") ? tag::ab : tag::any;
  const memory::desc a({n[0], n[1]}, source, has("transposed") ? tag::ba : tag::ab);
  if (has("inner product")) {
    return dnnl::inner_product_forward::primitive_desc(
        engine, kInference, a, {{n[2], n[1]}, weights, layout}, Plain({n[2]}), Plain({n[0], n[2]}),
        attributes);
  }
  return dnnl::matmul::primitive_desc(engine, a, {{n[1], n[2]}, weights, layout}, Plain({1, n[2]}),
                                      Plain({n[0], n[2]}), attributes);
}

}  // namespace

extern "C" Case* create(const char* kind, const long* sizes) {
  const dnnl::primitive_desc_base description = Describe(kind, sizes);
  auto* made = new Case{description, dnnl::primitive(description.get()), {}, {}};
  std::vector<int> roles = {DNNL_ARG_SRC,   DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS,
                            DNNL_ARG_SCALE, DNNL_ARG_SHIFT,   DNNL_ARG_DST};
  for (int part = 0; part < 64; ++part) roles.push_back(DNNL_ARG_MULTIPLE_SRC + part);
  for (const int role : roles) {
    const memory::desc layout = description.query_md(dnnl::query::exec_arg_md, role);
    if (layout.get_size() > 0) made->memories[role] = Filled(layout);
  }
  made->memories[DNNL_ARG_SCRATCHPAD] = {description.scratchpad_desc(), engine};
  for (const auto& [role, buffer] : made->memories) made->arguments.push_back({role, buffer.get()});
  return made;
}

extern "C" const char* name(Case* c) { return c->description.impl_info_str(); }

extern "C" void run(Case* c, long times) {
  while (times-- > 0) {
    dnnl_primitive_execute(c->primitive.get(), stream.get(), c->arguments.size(),
                           c->arguments.data());
  }
}

// Writes the destination in row-major order if `out` is not null, and gives its length.
extern "C" long result(Case* c, float* out) {
  const memory& destination = c->memories.at(DNNL_ARG_DST);
  const memory::desc plain = Plain(destination.get_desc().get_dims());
  if (out) Reorder(destination, {plain, engine, out});
  return plain.get_size() / sizeof(float);
}

extern "C" void destroy(Case* c) { delete c; }
