#include "cpu/pengdnn/late.hpp"

#include "common/verbose.hpp"
#include "cpu/pengdnn/versions.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {
namespace {

constexpr dim_t made_up_size = 64;
constexpr size_t most_recent_plans = 32;

// Of matmul and reorder, the two primitives that may have such sizes.
std::vector<int> memory_args(const primitive_desc_t& pd) {
  std::vector<int> args = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DST};
  for (int i = 0; i < pd.attr()->post_ops_.len(); ++i) {
    const auto& entry = pd.attr()->post_ops_.entry_[i];
    if (entry.is_binary()) args.push_back(DNNL_ARG_ATTR_MULTIPLE_POST_OP(i) | DNNL_ARG_SRC_1);
    if (condition_of(entry)) args.push_back(DNNL_ARG_ATTR_MULTIPLE_POST_OP(i) | DNNL_ARG_SRC_2);
  }
  return args;
}

bool is_late(const memory_desc_t* md) {
  const memory_desc_wrapper layout(md);
  return layout.has_runtime_dims_or_strides() || md->offset0 == DNNL_RUNTIME_DIM_VAL;
}

memory_desc_t& layout_of(primitive_desc_t& pd, int arg) {
  return *const_cast<memory_desc_t*>(pd.arg_md(arg));
}

}  // namespace

bool late_plans_t::are_needed(const primitive_desc_t& pd) {
  if (!utils::one_of(pd.kind(), primitive_kind::matmul, primitive_kind::reorder)) return false;
  const std::vector<int> args = memory_args(pd);
  return std::any_of(args.begin(), args.end(), [&](int arg) { return is_late(pd.arg_md(arg)); });
}

std::string late_plans_t::prepare(primitive_desc_t& pd, engine_t* engine, describe_t describe) {
  const std::unique_ptr<primitive_desc_t> trial(pd.clone());
  if (!trial) return "out of memory";
  problem_t problem(*trial, engine);
  problem.is_trial = true;
  for (const int arg : memory_args(pd)) {
    if (!is_late(pd.arg_md(arg))) continue;
    args_.push_back(arg);
    memory_desc_t& md = layout_of(*trial, arg);
    problem.require(is_plain(md), not_plain);
    sizes_t dims = dims_of(md);
    std::replace(dims.begin(), dims.end(), dim_t{DNNL_RUNTIME_DIM_VAL}, made_up_size);
    const status_t status =
        memory_desc_init_by_strides(md, md.ndims, dims.data(), md.data_type, nullptr);
    problem.require(status == status::success, no_default_layout);
  }
  if (problem.is_ours()) describe(problem);
  for (const int arg : memory_args(pd)) {
    if (is_any(*pd.arg_md(arg))) layout_of(pd, arg) = *trial->arg_md(arg);
  }
  pd_.reset(pd.clone());
  describe_ = describe;
  problem.require(pd_ != nullptr, "out of memory");
  return problem.refusal;
}

std::shared_ptr<const plan_t> late_plans_t::plan_for(const exec_ctx_t& ctx) const {
  const auto fits = [&](const layouts_t& layouts) {
    for (size_t i = 0; i < args_.size(); ++i) {
      if (layouts[i] != *ctx.memory_mdw(args_[i]).md_) return false;
    }
    return true;
  };
  const std::lock_guard<std::mutex> lock(mutex_);
  for (const auto& entry : recent_) {
    if (fits(entry.first)) return entry.second;
  }
  const std::unique_ptr<primitive_desc_t> pd(pd_->clone());
  if (!pd) return nullptr;
  layouts_t layouts;
  for (const int arg : args_) layouts.push_back(layout_of(*pd, arg) = *ctx.memory_mdw(arg).md_);
  problem_t problem(*pd, nullptr);
  describe_(problem);
  if (!problem.is_ours()) {
    VERROR(primitive, pengdnn, "%s", problem.refusal.c_str());
    return nullptr;
  }
  if (recent_.size() == most_recent_plans) recent_.pop_back();
  recent_.emplace_front(std::move(layouts), problem.plan);
  return problem.plan;
}

status_t late_plans_t::execute(const exec_ctx_t& ctx) const {
  const auto plan = plan_for(ctx);
  if (!plan) return status::invalid_arguments;
  const size_t bytes = plan->scratch_bytes();
  const std::shared_ptr<char> scratch(static_cast<char*>(bytes ? impl::malloc(bytes, 64) : nullptr),
                                      impl::free);
  return scratch || !bytes ? plan->execute(ctx, scratch.get(), scratch) : status::out_of_memory;
}

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
