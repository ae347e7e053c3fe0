// A compiled graph: its description and its code. docs/program-format.md gives the bytes.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/cost.h"
#include "runtime/cpu.h"
#include "runtime/memory.h"
#include "runtime/trials.h"

namespace pengdnn {

// The program is damaged, too new, or for another CPU.
struct Refused : std::runtime_error {
  using std::runtime_error::runtime_error;
};

enum class DType : int64_t { kAny, kF32, kI32, kI64, kBool, kBF16, kF16, kI8, kU8 };

// A constant, or an entry of a run's vector of sizes.
struct Size {
  int64_t word;

  bool is_constant() const { return word >= 0; }
  int64_t slot() const { return ~word; }
  int64_t In(const int64_t* sizes) const { return is_constant() ? word : sizes[slot()]; }
};

// An id outside its table. Of several, the lowest (site, position) is the one reported.
struct Fault {
  static constexpr int64_t kNone = std::numeric_limits<int64_t>::max();
  int64_t site = kNone, position = 0, value = 0, limit = 0;
};

// `buffers` holds the arguments, the outputs, the prepared weights and the shared scratch.
using Task = void (*)(void* const* buffers, const int64_t* sizes, int64_t index, void* scratch,
                      Fault* fault);

struct Description {
  struct Argument {
    std::string name;
    DType dtype;
    bool read_by_phases;        // Otherwise only preparations read it.
    std::vector<Size> dims;     //
    std::vector<Size> strides;  // In elements. Empty where the argument must be row-major.
  };
  struct Output {
    DType dtype;
    std::vector<Size> dims;
  };
  struct Check {
    std::string message;
    Size actual, expected;
    bool may_be_one;
  };
  // Work on weights alone. Equal keys make equal bytes from equal sources, in any program.
  struct Preparation {
    std::string key;
    std::vector<int64_t> sources;
    int64_t bytes, scratch_bytes, entry;
  };
  struct Phase {
    int64_t entry;
    Size tasks, work;
  };

  std::string target;
  std::vector<std::string> features;
  int64_t tuned_for, vector_bits;
  int64_t size_count, plan_entry;
  Size shared_bytes, scratch_bytes;
  std::vector<Argument> arguments;
  std::vector<Output> outputs;
  std::vector<Check> checks;
  std::vector<Preparation> preparations;
  std::vector<Phase> phases;
  std::vector<std::string> sites;
};

class Program : public Description {
 public:
  // Loads the one of `candidates` that suits `cpu` best. Throws Refused, before mapping any code.
  explicit Program(const std::vector<std::string_view>& candidates, const Cpu& cpu = Cpu::Host());

  // Derives the rest of `sizes` from the thread count, in slot 0, and the arguments' sizes.
  void Plan(int64_t* sizes) const;
  Task TaskAt(int64_t entry) const { return reinterpret_cast<Task>(code_.data() + entry); }
  CostEstimate& CostOf(size_t phase) const { return costs_[phase]; }
  Trials& trials() const { return *trials_; }

 private:
  Pages code_;
  std::unique_ptr<CostEstimate[]> costs_;
  std::unique_ptr<Trials> trials_ = std::make_unique<Trials>();
};

}  // namespace pengdnn
