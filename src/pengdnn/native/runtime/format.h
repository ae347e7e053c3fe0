// A program's description, and how it is read. docs/program-format.md gives the bytes.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace pengdnn {

constexpr int64_t kNewestFormat = 2;

// The program is damaged, too new, or for another CPU.
struct Refused : std::runtime_error {
  using std::runtime_error::runtime_error;
};

enum class DType : int64_t {
  kAny,
  kF32,
  kI32,
  kI64,
  kBool,
  kBF16,
  kF16,
  kI8,
  kU8,
  kString,
  kVocabulary,
  kStringTable
};
enum class FaultKind : int64_t { kBadId, kMisfit, kMalformed, kHazardous };

// An element of type kString, which generated code moves as it does an int64. The view and its
// bytes belong to the host or to the run's heap.
using String = const std::string_view*;

// A constant, or an entry of a run's vector of sizes.
struct Size {
  int64_t word;

  bool is_constant() const { return word >= 0; }
  int64_t slot() const { return ~word; }
  int64_t In(const int64_t* sizes) const { return is_constant() ? word : sizes[slot()]; }
};

// When other threads are worth waking. targets/tuning.py explains the numbers, and a program
// carries its target's. These defaults are for format 1, which carried none.
struct Sharing {
  int64_t least_shared_cycles = 6000, cycles_per_thread = 16000, cycles_to_wake_thread = 30000;
  int64_t never_shared_work = 1 << 11, always_shared_work = 1 << 19;
};

// jit/program.py has the same records, and says what each field means.
struct Description {
  struct Argument {
    std::string name;
    DType dtype;
    bool read_by_phases;
    std::vector<Size> dims, strides;
    bool is_weight;
  };
  struct Output {
    DType dtype;
    std::vector<Size> dims;
    std::string name;
    int64_t round;
  };
  struct Ragged {
    int64_t values, offsets;
  };
  struct Check {
    std::string message;
    Size actual, expected;
    bool may_be_one;
  };
  struct Preparation {
    std::string key;
    std::vector<int64_t> sources;
    int64_t bytes, scratch_bytes, entry;
  };
  struct Phase {
    int64_t entry;
    Size tasks, work;
  };
  struct Operand {
    int64_t buffer;
    Size offset;
    int64_t index;
    Size pitch, bytes;
  };
  struct Call {
    int64_t phase;
    std::string function, constants;
    bool is_divisible;
    std::vector<Operand> operands;
    std::vector<Size> sizes;
  };
  struct Round {
    int64_t first_phase;
    std::vector<int64_t> late_slots;
    std::vector<Check> checks;
    Size shared_bytes;
  };
  struct Loop {
    int64_t first_phase, end_phase;
    Size count;
    int64_t step_slot;
  };
  struct Guard {
    std::string label;
    FaultKind kind = FaultKind::kBadId;
    int64_t argument = -1;
  };
  struct Routine {
    std::string name;
    int64_t entry;
  };

  std::string target;
  std::vector<std::string> features;
  int64_t tuned_for = 0, vector_bits = 0;
  int64_t size_count = 1, plan_entry = 0;
  Size shared_bytes{}, scratch_bytes{};
  Sharing sharing;
  std::vector<Argument> arguments;
  std::vector<Output> outputs;
  std::vector<Ragged> ragged;
  std::vector<Check> checks;
  std::vector<Preparation> preparations;
  std::vector<Phase> phases;
  std::vector<Call> calls;
  std::vector<Round> later_rounds;
  std::vector<Loop> loops;
  std::vector<Guard> guards;
  std::vector<Routine> routines;
};

struct Parsed {
  Description description;
  std::string_view image;
};

// Reads any released format. Throws Refused.
Parsed Parse(std::string_view bytes);

}  // namespace pengdnn
