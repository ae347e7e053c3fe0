#include "runtime/program.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "runtime/code.h"

namespace pengdnn {
namespace {

// A tuning for this very CPU, then the widest vectors, then the most features, then anything over
// another CPU's tuning.
auto Merit(const Description& d, const Cpu& cpu) {
  return std::tuple(d.tuned_for != 0 && d.tuned_for == cpu.model, d.vector_bits, d.features.size(),
                    d.tuned_for == 0);
}

std::string Join(const std::vector<std::string>& words) {
  std::string text;
  for (const auto& word : words) text += (text.empty() ? "" : ", ") + word;
  return text.empty() ? "none" : text;
}

}  // namespace

Program::Program(const std::vector<std::string_view>& candidates, const Cpu& cpu) {
  std::optional<Parsed> best;
  std::vector<std::string> offered;
  for (const std::string_view bytes : candidates) {
    Parsed parsed = Parse(bytes);
    const Description& d = parsed.description;
    offered.push_back(d.target + " (needs " + Join(d.features) + ")");
    const bool runs = std::all_of(d.features.begin(), d.features.end(),
                                  [&](const std::string& feature) { return cpu.Has(feature); });
    if (runs && (!best || Merit(d, cpu) > Merit(best->description, cpu))) best = std::move(parsed);
  }
  if (!best) {
    throw Refused("the program was compiled for " + Join(offered) +
                  ", but this CPU's features are: " + Join(cpu.features) +
                  ". Optimize or export the model again with a --target for this CPU");
  }
  static_cast<Description&>(*this) = std::move(best->description);
  calls_.resize(phases.size());
  for (const Call& call : calls) calls_[call.phase].push_back({call, MakeFunction(call)});
  code_ = MapCode(best->image);
  trials_ = std::make_unique<Trials>(sharing);
  costs_ = std::make_unique<CostEstimate[]>(phases.size());
  Counter::Host();  // It reads a file on first use, which no run should wait for.
}

void Program::Plan(int64_t* sizes) const {
  reinterpret_cast<void (*)(int64_t*)>(code_.get() + plan_entry)(sizes);
}

}  // namespace pengdnn
