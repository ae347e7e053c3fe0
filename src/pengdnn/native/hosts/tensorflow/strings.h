// Between TensorFlow's tensors of strings and a program's handles.
#pragma once

#include <new>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/format.h"
#include "runtime/memory.h"
#include "tensorflow/core/framework/tensor.h"

namespace pengdnn {

// Handles to the strings of a request, whose bytes stay in its tensors.
class InputStrings {
 public:
  // `count` is of the strings of all tensors together.
  explicit InputStrings(size_t count) {
    if (count == 0) return;
    char* const room = loan_.emplace(kept_, count * (sizeof(*views_) + sizeof(String))).data();
    views_ = reinterpret_cast<std::string_view*>(room);
    handles_ = reinterpret_cast<String*>(views_ + count);
  }

  const String* HandlesOf(const tensorflow::Tensor& tensor) {
    const auto* const strings = static_cast<const tensorflow::tstring*>(tensor.data());
    const int64_t count = tensor.NumElements();
    for (int64_t i = 0; i < count; ++i) {
      handles_[i] = new (views_ + i) std::string_view(strings[i].data(), strings[i].size());
    }
    views_ += count;
    return std::exchange(handles_, handles_ + count);
  }

 private:
  inline static thread_local Scratch::Kept kept_;

  std::optional<Scratch> loan_;
  std::string_view* views_ = nullptr;
  String* handles_ = nullptr;
};

// The program writes handles, and their strings are then copied into the op's outputs.
class OutputStrings {
 public:
  String* HandlesFor(tensorflow::Tensor& output) {
    return outputs_.emplace_back(&output, output.NumElements()).second.data();
  }

  // While the run and its arguments still exist.
  void Copy() {
    for (const auto& [output, handles] : outputs_) {
      auto* string = static_cast<tensorflow::tstring*>(output->data());
      for (const String handle : handles) string++->assign(handle->data(), handle->size());
    }
  }

 private:
  std::vector<std::pair<tensorflow::Tensor*, std::vector<String>>> outputs_;
};

}  // namespace pengdnn
