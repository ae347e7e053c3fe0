// Sizes and strides that only an execution gives. The plan is then made for the memory at hand.
#pragma once

#include <mutex>

#include "cpu/pengdnn/problem.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {

class late_plans_t : public executable_t {
 public:
  using describe_t = void (*)(problem_t&);

  static bool are_needed(const primitive_desc_t& pd);

  // Tries the problem on made-up sizes, since it cannot be declined later. Gives the refusal.
  std::string prepare(primitive_desc_t& pd, engine_t* engine, describe_t describe);
  status_t execute(const exec_ctx_t& ctx) const override;

 private:
  using layouts_t = std::vector<memory_desc_t>;

  std::shared_ptr<const plan_t> plan_for(const exec_ctx_t& ctx) const;

  std::unique_ptr<primitive_desc_t> pd_;
  describe_t describe_ = nullptr;
  std::vector<int> args_;
  mutable std::mutex mutex_;
  mutable std::deque<std::pair<layouts_t, std::shared_ptr<const plan_t>>> recent_;
};

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
