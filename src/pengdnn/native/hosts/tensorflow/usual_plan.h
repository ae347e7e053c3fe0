// The plan of a thread's usual request, so that the next one like it need not be planned.
#pragma once

#include <cstring>
#include <vector>

#include "hosts/tensorflow/weights.h"
#include "runtime/run.h"

namespace pengdnn {

// Binding, planning and checking the weights follow pointers through dozens of cache lines, which
// takes as long as a small layer. This has what they found in a few arrays. It lasts no longer than
// the pins and the prepared weights that it was made with.
class UsualPlan {
 public:
  // Whether a request is nothing but dense inputs of numbers, whose shapes decide the whole plan.
  static bool Suits(const Program& program, const Arguments& arguments) {
    const auto is_text = [](const auto& each) { return each.dtype >= DType::kString; };
    return arguments.AreOnlyPinsAndTensors() && program.ragged.empty() &&
           program.later_rounds.empty() &&
           std::none_of(program.arguments.begin(), program.arguments.end(), is_text) &&
           std::none_of(program.outputs.begin(), program.outputs.end(), is_text);
  }

  // `planned` has its outputs, and has not been executed.
  UsualPlan(tf::OpKernelContext* context, const Pins& pins, const Held& prepared,
            const Run& planned)
      : planned_(planned, no_threads_, nullptr) {
    const auto& preparations = planned.program().preparations;
    std::vector<const void*> packed(planned.program().arguments.size());
    for (size_t i = 0; i < preparations.size(); ++i) {
      for (size_t j = 0; j < preparations[i].sources.size(); ++j) {
        const auto& snapshot = std::any_cast<const TensorSnapshot&>(prepared[i]->snapshots[j]);
        packed[preparations[i].sources[j]] = snapshot.data();
        for (const auto& [at, bytes] : snapshot.samples()) samples_.emplace_back(at, bytes);
      }
    }
    for (const size_t argument : pins.others()) {
      const tf::Tensor& input = context->input(inputs_.size());
      inputs_.push_back({argument, packed[argument], input.shape()});
    }
    for (int i = 0; i < context->num_outputs(); ++i) {
      outputs_.push_back(context->mutable_output(i)->shape());
    }
  }

  // Whether the request has the same shapes and weights. If so, `planned` now has its inputs.
  bool Admit(tf::OpKernelContext* context) {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const auto& [argument, packed, shape] = inputs_[i];
      const tf::Tensor& input = context->input(i);
      const void* const data = input.data();
      if (!data || (packed && data != packed) || input.shape() != shape) return false;
      planned_.SetBuffer(argument, data);
    }
    return std::all_of(samples_.begin(), samples_.end(), TensorSnapshot::IsUnchanged);
  }

  const Run& planned() const { return planned_; }
  const tf::TensorShape& OutputShape(size_t i) const { return outputs_[i]; }

 private:
  struct Input {
    size_t argument;
    const void* packed;  // Where it was, if a prepared weight comes from it.
    tf::TensorShape shape;
  };

  std::vector<Input> inputs_;
  std::vector<std::pair<const char*, std::string_view>> samples_;
  std::vector<tf::TensorShape> outputs_;
  NoThreads no_threads_;
  Run planned_;
};

}  // namespace pengdnn
