#include "cpu/pengdnn/primitives.hpp"

#include "common/verbose.hpp"
#include "cpu/pengdnn/late.hpp"
#include "cpu/pengdnn/problem.hpp"
#include "cpu/pengdnn/rivals.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {
namespace {

template <typename pd_t>
status_t initialise(pd_t& pd, engine_t* engine) {
  if (is_asking_for_a_rival()) return status::unimplemented;
  const auto describe = [](problem_t& problem) {
    static_cast<pd_t&>(problem.pd).describe(problem);
  };
  std::string refusal;
  if (late_plans_t::are_needed(pd)) {
    const auto plans = std::make_shared<late_plans_t>();
    refusal = plans->prepare(pd, engine, describe);
    pd.executable = plans;
  } else {
    problem_t problem(pd, engine);
    describe(problem);
    refusal = problem.refusal;
    problem.plan->book_scratchpad(pd);
    pd.executable = problem.plan;
  }
  if (refusal.empty()) return status::success;
  // Shown by ONEDNN_VERBOSE=dispatch.
  VINFO(primitive, create, dispatch, pengdnn, "%s,%s", pd.info(engine), refusal.c_str());
  return status::unimplemented;
}

}  // namespace

const char* implementation_name() {
  static const std::string name =
      std::string("pengdnn:") + (pengdnn_target() ? pengdnn_target() : "none");
  return name.c_str();
}

#define PENGDNN_DEFINE(primitive, ...) \
  primitive::pd_t::~pd_t() = default;  \
  status_t primitive::pd_t::init(engine_t* engine) { return initialise(*this, engine); }
PENGDNN_PRIMITIVES(PENGDNN_DEFINE)
#undef PENGDNN_DEFINE

status_t reorder_t::pd_t::create(reorder_pd_t** made, engine_t* engine,
                                 const primitive_attr_t* attr, engine_t* src_engine,
                                 const memory_desc_t* src, engine_t* dst_engine,
                                 const memory_desc_t* dst) {
  auto pd = make_unique_pd<pd_t>(attr, src_engine->kind(), src, dst_engine->kind(), dst);
  if (!pd) return status::out_of_memory;
  CHECK(pd->cpu_reorder_pd_t::init(engine, src_engine, dst_engine));
  CHECK(pd->init(engine));
  CHECK(pd->init_scratchpad_md());
  return safe_ptr_assign(*made, pd.release());
}

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
