// How the TensorFlow op knows that its weights have not changed since they were prepared.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "hosts/tensorflow/arguments.h"
#include "runtime/weights.h"

namespace pengdnn {

// A weight as it was when it was packed. Holding on to its tensor makes TensorFlow write any later
// assignment to a new buffer, so an unchanged address means unchanged values, with two exceptions.
class TensorSnapshot {
 public:
  explicit TensorSnapshot(const Argument& weight) : tensor_(*weight.tensor) {
    const size_t size = tensor_.TotalBytes();
    if (!weight.variable) {
      // A TF1 reference variable is assigned in place, which a few samples show.
      const size_t length = std::min(size, kSampleBytes);
      for (const size_t at : {size_t{0}, (size - length) / 2, size - length}) Keep(at, length);
    } else if (weight.variable->copy_on_read_mode) {
      // Any row may be scattered into. Stock TensorFlow copies all of such a variable to read it.
      Keep(0, size);
    }
  }

  // Of a place in the tensor, with the bytes that were there.
  static bool IsUnchanged(const std::pair<const char*, std::string_view>& sample) {
    return std::string_view(sample.first, sample.second.size()) == sample.second;
  }

  bool Matches(const Argument& weight) const {
    return weight.tensor->data() == data() &&
           std::all_of(samples_.begin(), samples_.end(), IsUnchanged);
  }

  const char* data() const { return static_cast<const char*>(tensor_.data()); }
  const std::vector<std::pair<const char*, std::string>>& samples() const { return samples_; }

 private:
  static constexpr size_t kSampleBytes = 64;

  void Keep(size_t at, size_t length) {
    samples_.emplace_back(data() + at, std::string_view(data() + at, length));
  }

  tf::Tensor tensor_;
  std::vector<std::pair<const char*, std::string>> samples_;
};

// One for each of a program's preparations.
using Held = std::vector<std::shared_ptr<const Prepared>>;

// Signatures and fetch sets that read one variable share what is prepared from it.
class TensorWeights final : public Weights {
 public:
  explicit TensorWeights(const Arguments& arguments) : arguments_(arguments) {}

  uint64_t Identity(size_t i) const override {
    return reinterpret_cast<uintptr_t>(arguments_[i].tensor->data());
  }
  std::any Snapshot(size_t i) const override { return TensorSnapshot(arguments_[i]); }
  bool Matches(size_t i, const std::any& snapshot) const override {
    return std::any_cast<const TensorSnapshot&>(snapshot).Matches(arguments_[i]);
  }

 private:
  const Arguments& arguments_;
};

}  // namespace pengdnn
