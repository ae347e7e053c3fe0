// One primitive of whichever oneDNN this is linked to, at its best: operands in the layouts that it
// asks for, the scratchpad allocated once, and the calls made from a C loop.
#include <map>
#include <oneapi/dnnl/dnnl.hpp>
#include <string>

using dnnl::algorithm;
using dnnl::memory;
using Description = dnnl::primitive_desc_base;
using tag = memory::format_tag;
using type = memory::data_type;

namespace {

const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
dnnl::stream stream(engine);
constexpr auto kInference = dnnl::prop_kind::forward_inference;

struct Case {
  Description description;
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
memory Filled(const memory::desc& layout, float unit) {
  const memory plain(Plain(layout.get_dims()), engine), result(layout, engine);
  float* numbers = static_cast<float*>(plain.get_data_handle());
  const int least = layout.get_data_type() == type::u8 ? 0 : -3;
  for (size_t i = 0; i < plain.get_desc().get_size() / sizeof(float); ++i) {
    numbers[i] = unit * (least + static_cast<int>((i * 2654435761u >> 13) % 7));
  }
  if (plain.get_desc() == layout) return plain;
  Reorder(plain, result);
  return result;
}

// A kind is some words. Most take their sizes as the source's dimensions.
struct Problem {
  Problem(const std::string& kind, const memory::dims& sizes) : kind(kind), n(sizes) {
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  }

  bool Has(const char* word) const { return kind.find(word) != std::string::npos; }

  memory::desc Tensor(const memory::dims& dims, type of = type::f32) const {
    if (Has("any layout")) return {dims, of, tag::any};
    return Has("NHWC") ? memory::desc(dims, of, tag::nhwc) : Plain(dims, of);
  }

  // The source's, with only its second axis.
  memory::desc PerChannel() const {
    memory::dims dims(n.size(), 1);
    dims[1] = n[1];
    return Plain(dims);
  }

  Description Elementwise() const {
    const memory::desc x = Tensor(n, Has("int8") ? type::s8 : type::f32);
    if (Has("eltwise")) {
      const auto function = Has("sigmoid") ? algorithm::eltwise_logistic
                            : Has("GELU")  ? algorithm::eltwise_gelu_erf
                                           : algorithm::eltwise_relu;
      return dnnl::eltwise_forward::primitive_desc(engine, kInference, function, x, x, 0.f, 0.f,
                                                   attributes);
    }
    if (Has("binary")) {
      const memory::desc y = Has("per channel") ? PerChannel() : x;
      return dnnl::binary::primitive_desc(engine, algorithm::binary_add, x, y, x, attributes);
    }
    if (Has("PReLU")) {
      return dnnl::prelu_forward::primitive_desc(engine, kInference, x, PerChannel(), x,
                                                 attributes);
    }
    if (Has("sum")) return dnnl::sum::primitive_desc(engine, {1, 0.5, 2}, {x, x, x}, attributes);
    if (Has("concat")) {  // Rows, the width of a part, parts.
      return dnnl::concat::primitive_desc(engine, 1, std::vector(n[2], Plain({n[0], n[1]})),
                                          attributes);
    }
    if (Has("shuffle")) {
      return dnnl::shuffle_forward::primitive_desc(engine, kInference, x, x, 1,
                                                   n[1] / (Has("three") ? 3 : 2), attributes);
    }
    const memory::desc y = Has("to bytes") ? Tensor(n, type::s8)
                           : Has("NHWC")
                               ? Plain(n)
                               : memory::desc(n, type::f32, n.size() == 2 ? tag::ba : tag::nhwc);
    return dnnl::reorder::primitive_desc(engine, x, engine, y, attributes);
  }

  Description AlongAnAxis() const {
    using flags = dnnl::normalization_flags;
    const memory::desc x = Tensor(n);
    const flags affine = flags::use_scale | flags::use_shift;
    if (Has("softmax")) {
      const auto function = Has("log") ? algorithm::softmax_log : algorithm::softmax_accurate;
      return dnnl::softmax_forward::primitive_desc(engine, kInference, function, x, x, 1,
                                                   attributes);
    }
    if (Has("layer norm")) {
      return dnnl::layer_normalization_forward::primitive_desc(engine, kInference, x, x, 1e-5f,
                                                               affine, attributes);
    }
    if (Has("batch norm")) {
      const flags all = affine | flags::use_global_stats | flags::fuse_norm_relu;
      return dnnl::batch_normalization_forward::primitive_desc(engine, kInference, x, x, 4.0f, all,
                                                               attributes);
    }
    if (Has("LRN")) {
      return dnnl::lrn_forward::primitive_desc(engine, kInference, algorithm::lrn_across_channels,
                                               x, x, 5, 1e-4f, 0.75f, 1.0f, attributes);
    }
    memory::dims kept = n;  // An image loses its pixels, and anything else its second axis.
    n.size() == 4 ? kept[2] = kept[3] = 1 : kept[1] = 1;
    return dnnl::reduction::primitive_desc(engine, algorithm::reduction_mean, x, Tensor(kept), 0, 0,
                                           attributes);
  }

  Description OnImages() const {
    const auto at_side = [&](long side) { return Tensor({n[0], n[1], side, side}); };
    if (Has("resampling")) {
      const auto kind =
          Has("linear") ? algorithm::resampling_linear : algorithm::resampling_nearest;
      return dnnl::resampling_forward::primitive_desc(engine, kInference, kind, Tensor(n),
                                                      at_side(2 * n[2]), attributes);
    }
    const auto kind = Has("max") ? algorithm::pooling_max : algorithm::pooling_avg_exclude_padding;
    const long taps = Has("max") ? 3 : n[2], pad = Has("max"), side = Has("max") ? n[2] / 2 : 1;
    return dnnl::pooling_forward::primitive_desc(engine, kInference, kind, Tensor(n), at_side(side),
                                                 {2, 2}, {taps, taps}, {0, 0}, {pad, pad},
                                                 {pad, pad}, attributes);
  }

  // Steps, batch, width.
  Description Recurrent() const {
    const auto way = dnnl::rnn_direction::unidirectional_left2right;
    const long gates = Has("LSTM") ? 4 : 3;
    const memory::desc x = Plain(n), weights({1, 1, n[2], gates, n[2]}, type::f32, tag::any), none;
    const memory::desc bias = Plain({1, 1, gates, n[2]});
    if (gates == 3) {
      return dnnl::gru_forward::primitive_desc(engine, kInference, way, x, none, weights, weights,
                                               bias, x, none, attributes);
    }
    return dnnl::lstm_forward::primitive_desc(engine, kInference, way, x, none, none, weights,
                                              weights, bias, x, none, none, attributes);
  }

  // Batch, channels, filters, the image's side, taps, stride, groups.
  Description Convolution(type source, type weights) const {
    const long taps = n[4], stride = n[5], groups = n[6], pad = (taps - 1) / 2;
    const bool spreads = Has("deconvolution");
    const long side = spreads ? (n[3] - 1) * stride + taps - 2 * pad : (n[3] - 1) / stride + 1;
    memory::dims filter = {n[2] / groups, n[1] / groups, taps, taps};
    if (groups > 1) filter.insert(filter.begin(), groups);
    const memory::desc x = Tensor({n[0], n[1], n[3], n[3]}, source), w(filter, weights, tag::any);
    const memory::desc y = Tensor({n[0], n[2], side, side}), bias = Plain({n[2]});
    if (spreads) {
      return dnnl::deconvolution_forward::primitive_desc(
          engine, kInference, algorithm::deconvolution_direct, x, w, bias, y, {stride, stride},
          {pad, pad}, {pad, pad}, attributes);
    }
    return dnnl::convolution_forward::primitive_desc(
        engine, kInference, algorithm::convolution_direct, x, w, bias, y, {stride, stride},
        {pad, pad}, {pad, pad}, attributes);
  }

  // Each has a bias and an activation. A matmul's sizes are M, K and N.
  Description Product() {
    dnnl::post_ops post_ops;
    if (Has("sum")) post_ops.append_sum();
    post_ops.append_eltwise(Has("GELU") ? algorithm::eltwise_gelu_erf : algorithm::eltwise_relu, 0,
                            0);
    attributes.set_post_ops(post_ops);
    if (Has("zero point")) attributes.set_zero_points_mask(DNNL_ARG_SRC, 0);
    const type source = Has("int8") ? type::u8 : type::f32;
    const type weights = Has("int8") ? type::s8 : type::f32;
    if (Has("convolution")) return Convolution(source, weights);
    const tag layout = Has("plain") ? tag::ab : tag::any;
    const long rows = Has("run-time") ? DNNL_RUNTIME_DIM_VAL : n[0];
    const memory::desc a({rows, n[1]}, source, Has("transposed") ? tag::ba : tag::ab);
    const memory::desc out({rows, n[2]}, type::f32, tag::ab);
    if (Has("inner product")) {
      return dnnl::inner_product_forward::primitive_desc(
          engine, kInference, a, {{n[2], n[1]}, weights, layout}, Plain({n[2]}), out, attributes);
    }
    return dnnl::matmul::primitive_desc(engine, a, {{n[1], n[2]}, weights, layout},
                                        Plain({1, n[2]}), out, attributes);
  }

  Description Describe() {
    if (Has("matmul") || Has("inner product") || Has("convolution")) return Product();
    if (Has("pooling") || Has("resampling")) return OnImages();
    if (Has("LSTM") || Has("GRU")) return Recurrent();
    if (Has("softmax") || Has("norm") || Has("LRN") || Has("reduction")) return AlongAnAxis();
    return Elementwise();
  }

  const std::string kind;
  const memory::dims n;
  dnnl::primitive_attr attributes;
};

}  // namespace

extern "C" Case* create(const char* kind, const long* sizes, long count) {
  Problem problem(kind, {sizes, sizes + count});
  const Description description = problem.Describe();
  auto* made = new Case{description, dnnl::primitive(description.get()), {}, {}};
  std::vector<int> roles = {
      DNNL_ARG_SRC,   DNNL_ARG_SRC_1, DNNL_ARG_WEIGHTS, DNNL_ARG_WEIGHTS_ITER, DNNL_ARG_BIAS,
      DNNL_ARG_SCALE, DNNL_ARG_SHIFT, DNNL_ARG_MEAN,    DNNL_ARG_VARIANCE,     DNNL_ARG_DST};
  for (int part = 0; part < 64; ++part) roles.push_back(DNNL_ARG_MULTIPLE_SRC + part);
  // Larger weights would make a recurrence magnify its rounding errors.
  const float unit = problem.Has("LSTM") || problem.Has("GRU") ? 1.0f / 64 : 1;
  for (const int role : roles) {
    memory::desc layout = description.query_md(dnnl::query::exec_arg_md, role);
    if (layout.is_zero()) continue;
    if (layout.get_dims()[0] == DNNL_RUNTIME_DIM_VAL)
      layout = Plain({sizes[0], layout.get_dims()[1]});
    made->memories[role] = Filled(layout, unit);
  }
  if (problem.Has("zero point")) {
    made->memories[DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_SRC] = Filled(Plain({1}, type::s32), 1);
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
