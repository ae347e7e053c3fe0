// The two things that a phase can run: a task of generated code, or a function of the runtime.
#pragma once

#include <limits>
#include <map>
#include <memory>

#include "runtime/format.h"

namespace pengdnn {

// Bad data, such as an id outside its table. The lowest (guard, position) is the one reported.
struct Fault {
  static constexpr int64_t kNone = std::numeric_limits<int64_t>::max();
  int64_t guard = kNone, position = 0, value = 0, limit = 0;

  void Merge(const Fault& other) {
    if (other.guard != guard ? other.guard < guard : other.position < position) *this = other;
  }
};

// `buffers` holds the arguments, the outputs, the prepared weights and each round's shared scratch.
using Task = void (*)(void* const* buffers, const int64_t* sizes, int64_t index, void* scratch,
                      Fault* fault);

// For work on bytes, which is simpler and safer in C++. It is made once, as its program loads.
class Function {
 public:
  explicit Function(const Description::Call& call) : buffers_(call.buffers), sizes_(call.sizes) {}
  virtual ~Function() = default;

  // As a Task. A phase of one task may also store late sizes.
  virtual void Run(void* const* buffers, int64_t* sizes, int64_t index, void* scratch,
                   Fault& fault) const noexcept = 0;

 protected:
  // Its operands, as positions in a run's buffers and sizes.
  const std::vector<int64_t> buffers_;
  const std::vector<Size> sizes_;
};

using FunctionMaker = std::unique_ptr<const Function> (*)(const Description::Call&);

// By the names that stored programs use, so a name's meaning can never change.
inline std::map<std::string, FunctionMaker>& Functions() {
  static auto& makers = *new std::map<std::string, FunctionMaker>;
  return makers;
}

inline std::unique_ptr<const Function> MakeFunction(const Description::Call& call) {
  const auto maker = Functions().find(call.function);
  if (maker != Functions().end()) return maker->second(call);
  throw Refused("the compiled program calls the function \"" + call.function +
                "\", which this pengdnn does not have; upgrade pengdnn");
}

}  // namespace pengdnn
