// A compiled graph, loaded: its description, its code, and what its runs have cost so far.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "runtime/cost.h"
#include "runtime/cpu.h"
#include "runtime/format.h"
#include "runtime/function.h"
#include "runtime/memory.h"
#include "runtime/trials.h"

namespace pengdnn {

class Program : public Description {
 public:
  struct Bound {
    const Call& call;
    std::unique_ptr<const Function> function;
  };

  // Loads the one of `candidates` that suits `cpu` best. Throws Refused, before mapping any code.
  explicit Program(const std::vector<std::string_view>& candidates, const Cpu& cpu = Cpu::Host());

  // Derives the rest of `sizes` from the thread count, in slot 0, and the arguments' sizes.
  void Plan(int64_t* sizes) const;
  Task TaskAt(int64_t entry) const { return reinterpret_cast<Task>(code_.get() + entry); }
  // None for a phase of generated code.
  const std::vector<Bound>& CallsOf(size_t phase) const { return calls_[phase]; }
  CostEstimate& CostOf(size_t phase) const { return costs_[phase]; }
  Trials& trials() const { return *trials_; }

 private:
  std::shared_ptr<const char> code_;
  std::vector<std::vector<Bound>> calls_;
  std::unique_ptr<CostEstimate[]> costs_;
  std::unique_ptr<Trials> trials_;
};

}  // namespace pengdnn
