// Which arguments may come without their second axis, as [B] does for [B, 1], and which outputs
// then lose theirs.
#pragma once

#include <vector>

#include "runtime/run.h"

namespace pengdnn {

// Each argument and output is in a group, or in none, and a group must be flat as a whole.
class FlatForms {
 public:
  // For each group, how many of a request's arguments are flat. Empty if none is.
  using Counts = std::vector<int>;

  // From the group of each argument and each output. Returns whether they fit the program.
  bool Assign(std::vector<int> inputs, std::vector<int> outputs, const Program& program) {
    inputs_ = std::move(inputs);
    outputs_ = std::move(outputs);
    inputs_.resize(program.arguments.size(), kNone);
    outputs_.resize(program.outputs.size(), kNone);
    members_.resize(inputs_.size());
    const auto fits = [&](int group, const std::vector<Size>& dims) {
      return group == kNone ||
             (static_cast<size_t>(group) < members_.size() && dims.size() > 1 && dims[1].word == 1);
    };
    bool is_valid = true;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      is_valid &= fits(outputs_[i], program.outputs[i].dims);
    }
    for (size_t i = 0; is_valid && i < inputs_.size(); ++i) {
      is_valid = fits(inputs_[i], program.arguments[i].dims);
      if (is_valid && inputs_[i] != kNone) ++members_[inputs_[i]];
    }
    return is_valid;
  }

  // For an argument that is one axis short. Returns whether it may be.
  bool Admit(size_t argument, Counts& flat) const {
    if (inputs_[argument] == kNone) return false;
    flat.resize(members_.size());
    ++flat[inputs_[argument]];
    return true;
  }

  void RequireWholeGroups(const Counts& flat) const {
    for (size_t group = 0; group < flat.size(); ++group) {
      if (flat[group] && flat[group] != members_[group]) {
        throw BadArgument("of several inputs that meet, only some lack their second axis");
      }
    }
  }

  bool IsFlatOutput(size_t output, const Counts& flat) const {
    return !flat.empty() && outputs_[output] != kNone && flat[outputs_[output]];
  }

 private:
  static constexpr int kNone = -1;

  std::vector<int> inputs_, outputs_;
  Counts members_;
};

}  // namespace pengdnn
