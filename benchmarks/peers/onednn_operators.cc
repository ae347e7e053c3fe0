// oneDNN's primitives without weights at their best: created once, with the scratchpad allocated
// once, and called from a C loop.
#include <cstring>
#include <map>
#include <oneapi/dnnl/dnnl.hpp>
#include <string>

using dnnl::algorithm;
using dnnl::memory;
using flags = dnnl::normalization_flags;

struct Tensor {
  void* data;
  const char* type;
  long rank, dims[4], strides[4];
};

namespace {

const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
dnnl::stream stream(engine);
constexpr auto kInference = dnnl::prop_kind::forward_inference;
constexpr float kEpsilon = 1e-5f;

const std::map<std::string, memory::data_type> kTypes = {{"float32", memory::data_type::f32},
                                                         {"bfloat16", memory::data_type::bf16},
                                                         {"float16", memory::data_type::f16}};
const std::map<std::string, algorithm> kElementwise = {{"sigmoid", algorithm::eltwise_logistic},
                                                       {"tanh", algorithm::eltwise_tanh},
                                                       {"exp", algorithm::eltwise_exp},
                                                       {"gelu", algorithm::eltwise_gelu_erf},
                                                       {"relu", algorithm::eltwise_relu}};

struct Call {
  dnnl::primitive primitive;
  std::vector<memory> memories;
  std::vector<dnnl_exec_arg_t> arguments;
};

// The primitive, and the roles of its inputs. `number` is an axis, or the count of groups.
std::pair<dnnl::primitive_desc_base, std::vector<int>> Describe(const std::string& name, int number,
                                                                const std::vector<memory::desc>& in,
                                                                const memory::desc& out) {
  dnnl::primitive_attr own;
  own.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  const auto& x = in[0];
  const auto affine = flags::use_scale | flags::use_shift;
  const std::vector<int> scaled = {DNNL_ARG_SRC, DNNL_ARG_SCALE, DNNL_ARG_SHIFT};
  if (name == "softmax" || name == "log_softmax") {
    const auto kind = name == "softmax" ? algorithm::softmax_accurate : algorithm::softmax_log;
    return {dnnl::softmax_forward::primitive_desc(engine, kInference, kind, x, out, number, own),
            {DNNL_ARG_SRC}};
  }
  if (name == "layer_norm" || name == "rms_norm") {
    const auto kind = name == "layer_norm" ? affine : flags::use_scale | flags::rms_norm;
    return {dnnl::layer_normalization_forward::primitive_desc(engine, kInference, x, out, kEpsilon,
                                                              kind, own),
            scaled};
  }
  if (name == "group_norm") {
    return {dnnl::group_normalization_forward::primitive_desc(engine, kInference, x, out, number,
                                                              kEpsilon, affine, own),
            scaled};
  }
  if (name == "batch_norm") {
    return {dnnl::batch_normalization_forward::primitive_desc(
                engine, kInference, x, out, kEpsilon, affine | flags::use_global_stats, own),
            {DNNL_ARG_SRC, DNNL_ARG_MEAN, DNNL_ARG_VARIANCE, DNNL_ARG_SCALE, DNNL_ARG_SHIFT}};
  }
  if (name == "concat") {
    std::vector<int> roles;
    while (roles.size() < in.size()) roles.push_back(DNNL_ARG_MULTIPLE_SRC + roles.size());
    return {dnnl::concat::primitive_desc(engine, out, number, in, own), roles};
  }
  if (name == "add") {
    return {dnnl::binary::primitive_desc(engine, algorithm::binary_add, x, in[1], out, own),
            {DNNL_ARG_SRC_0, DNNL_ARG_SRC_1}};
  }
  if (name == "reorder") {
    return {dnnl::reorder::primitive_desc(engine, x, engine, out, own), {DNNL_ARG_SRC}};
  }
  if (name == "sum") {
    return {dnnl::reduction::primitive_desc(engine, algorithm::reduction_sum, x, out, 0, 0, own),
            {DNNL_ARG_SRC}};
  }
  return {dnnl::eltwise_forward::primitive_desc(engine, kInference, kElementwise.at(name), x, out,
                                                0, 0, own),
          {DNNL_ARG_SRC}};
}

}  // namespace

// The last tensor is the result. Null if oneDNN has no such primitive on this CPU.
extern "C" Call* create(const char* name, int number, const Tensor* tensors, int count) try {
  std::vector<memory> memories;
  std::vector<memory::desc> inputs;
  for (const Tensor* each = tensors; each < tensors + count; ++each) {
    inputs.emplace_back(memory::dims(each->dims, each->dims + each->rank), kTypes.at(each->type),
                        memory::dims(each->strides, each->strides + each->rank));
    memories.emplace_back(inputs.back(), engine, each->data);
  }
  inputs.pop_back();
  auto [description, roles] = Describe(name, number, inputs, memories.back().get_desc());
  roles.resize(inputs.size());
  roles.insert(roles.end(), {DNNL_ARG_DST, DNNL_ARG_SCRATCHPAD});
  memories.emplace_back(description.scratchpad_desc(), engine);
  auto* call = new Call{dnnl::primitive(description.get()), memories, {}};
  for (size_t i = 0; i < roles.size(); ++i)
    call->arguments.push_back({roles[i], memories[i].get()});
  return call;
} catch (const dnnl::error& error) {
  if (error.status != dnnl_unimplemented) throw;
  return nullptr;
}

extern "C" void run(Call* call, long times) {
  for (long i = 0; i < times; ++i) {
    dnnl_primitive_execute(call->primitive.get(), stream.get(), call->arguments.size(),
                           call->arguments.data());
  }
}

// The C library's copy, as the measure of bandwidth.
extern "C" void copy(void* goal, const void* source, long bytes, long times) {
  for (long i = 0; i < times; ++i) {
    std::memcpy(goal, source, bytes);
    asm volatile("" ::: "memory");
  }
}
