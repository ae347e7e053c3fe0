#include "runtime/function.h"

#include <map>

namespace pengdnn {
namespace {

std::map<std::string, FunctionMaker>& Makers() {
  static auto& makers = *new std::map<std::string, FunctionMaker>;
  return makers;
}

// Stores a number that an earlier phase has found as a late size, or compares it with a size.
struct Measure {
  explicit Measure(Reader& in) { in.Read(guard, limit, is_stored); }

  void operator()(Frame& frame) const {
    const int64_t number = frame.At<const int64_t>(1)[0];
    const Size size = frame.call.sizes[0];
    if (is_stored ? number < 0 || number > limit : number != size.In(frame.sizes)) {
      frame.Fail(guard, 0);
    } else if (is_stored) {
      frame.sizes[size.slot()] = number;
    }
  }

  int64_t guard, limit;
  bool is_stored;
};

const bool kHasMeasure = Register<Measure>("measure");

}  // namespace

bool Register(const char* name, FunctionMaker maker) {
  Makers()[name] = maker;
  return true;
}

std::unique_ptr<const Function> MakeFunction(const Description::Call& call) {
  const auto maker = Makers().find(call.function);
  if (maker == Makers().end()) {
    throw Refused("the compiled program calls the function \"" + call.function +
                  "\", which this pengdnn does not have; upgrade pengdnn");
  }
  Reader constants(call.constants);
  return maker->second(constants);
}

}  // namespace pengdnn
