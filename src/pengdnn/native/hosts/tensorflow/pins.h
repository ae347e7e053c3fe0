// The named weights and tables that no signature changes, held from one request to the next.
#pragma once

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <vector>

#include "hosts/tensorflow/sources.h"
#include "runtime/huge_pages.h"
#include "runtime/run.h"

namespace pengdnn {

inline DType DTypeOf(tf::DataType type) {
  // In the order of our numbers, which start from 1.
  constexpr tf::DataType kTypes[] = {tf::DT_FLOAT, tf::DT_INT32,    tf::DT_INT64,
                                     tf::DT_BOOL,  tf::DT_BFLOAT16, tf::DT_HALF,
                                     tf::DT_INT8,  tf::DT_UINT8,    tf::DT_STRING};
  const auto* found = std::find(std::begin(kTypes), std::end(kTypes), type);
  return found == std::end(kTypes) ? DType::kAny : static_cast<DType>(found - kTypes + 1);
}

// For a run that is only ever copied.
struct NoThreads final : Threads {
  int Count() const override { return 1; }
};

struct Argument {
  const tf::Tensor* tensor = nullptr;
  const Vocabulary* vocabulary = nullptr;
  tf::Var* variable = nullptr;  // Null for a plain tensor, and for a reference variable.
};

// A lock and a reference for each would be most of a small request, and would have all cores write
// to the same lines. A pin keeps the tensor's memory alive instead, and a request only looks
// whether the variable still has that tensor.
class Pins {
 public:
  explicit Pins(const Program& program) : bound_(program, no_threads_) {}

  // Throws BadArgument if a weight does not fit the program.
  absl::Status Acquire(tf::OpKernelContext* context, std::deque<Source>& sources) {
    const auto& arguments = bound_.program().arguments;
    for (size_t i = 0; i < arguments.size(); ++i) {
      // A write to a string may free its bytes, so a table of them is read under its lock.
      const bool is_text = arguments[i].dtype == DType::kStringTable;
      if (sources[i].is_input() || !arguments[i].is_weight || is_text) {
        places_.push_back({nullptr, others_.size()});
        others_.push_back(i);
        continue;
      }
      Pin& pin = pins_.emplace_back();
      places_.push_back({&pin.argument, 0});
      TF_RETURN_IF_ERROR(Fill(context, sources[i], arguments[i].read_by_phases, pin));
      if (pin.argument.vocabulary) {
        bound_.Bind(i, {pin.argument.vocabulary, DType::kVocabulary});
        continue;
      }
      std::vector<int64_t> dims;
      for (const auto dim : pin.tensor.shape()) dims.push_back(dim.size);
      bound_.Bind(i, {pin.tensor.data(), DTypeOf(pin.tensor.dtype()), dims.size(), dims.data()});
    }
    return absl::OkStatus();
  }

  void MoveTablesToHugePages() const {
    const HugePageBudget budget;
    for (size_t i = 0; i < places_.size(); ++i) {
      const Argument* const pinned = places_[i].first;
      if (pinned && !pinned->vocabulary && bound_.program().arguments[i].read_by_phases) {
        budget.Move(pinned->tensor->data(), pinned->tensor->TotalBytes());
      }
    }
  }

  // A session that is reset drops its own reference to each resource.
  bool AreCurrent() const {
    for (const Pin& pin : pins_) {
      if (pin.resource->RefCountIsOne()) return false;
      if (pin.live && std::memcmp(pin.seen, pin.live, sizeof pin.seen) != 0) return false;
    }
    return true;
  }

  // A run that has the pinned arguments bound, for each request to copy.
  const Run& bound() const { return bound_; }
  // The numbers of the arguments that are not pinned.
  const std::vector<size_t>& others() const { return others_; }
  // `unpinned` has one for each of those.
  const Argument& Of(size_t argument, const Argument* unpinned) const {
    const auto [pinned, position] = places_[argument];
    return pinned ? *pinned : unpinned[position];
  }

 private:
  static constexpr size_t kLargeBytes = 64 << 20;

  struct Pin {
    std::shared_ptr<tf::ResourceBase> resource;
    const tf::Tensor* live = nullptr;
    char seen[sizeof(tf::Tensor)];  // The bytes of `live`: its shape, and its buffer's address.
    tf::Tensor tensor;
    Argument argument;
  };

  static absl::Status Fill(tf::OpKernelContext* context, Source& source, bool is_table, Pin& pin) {
    Source::Resource resource;
    const Source::Found* found;
    TF_RETURN_IF_ERROR(source.Follow(context, source.Handle(context), resource, found));
    pin.resource = Shared(std::move(resource));
    pin.argument = {&pin.tensor, found->vocabulary.get()};
    if (found->vocabulary) return absl::OkStatus();
    tf::Var*& variable = pin.argument.variable;
    if (source.kind() == Source::kVariable) {
      variable = static_cast<tf::Var*>(pin.resource.get());
      if (is_table) ReadyForLookups(*variable);
    }
    const tf::tf_shared_lock lock(*(variable ? variable->mu() : found->mutex));
    pin.live = variable ? variable->tensor() : found->tensor;
    if (!pin.live->IsInitialized()) return absl::FailedPreconditionError("uninitialized variable");
    std::memcpy(pin.seen, pin.live, sizeof pin.seen);
    pin.tensor = *pin.live;
    return absl::OkStatus();
  }

  // All ops share one reference, so that they can tell when it is the last.
  static std::shared_ptr<tf::ResourceBase> Shared(Source::Resource resource) {
    static auto& mutex = *new std::mutex;
    static auto& known = *new std::map<tf::ResourceBase*, std::weak_ptr<tf::ResourceBase>>;
    const std::lock_guard lock(mutex);
    auto& entry = known[resource.get()];
    if (auto shared = entry.lock()) return shared;
    std::shared_ptr<tf::ResourceBase> shared(resource.release(), [](tf::ResourceBase* unused) {
      if (const std::lock_guard again(mutex); known[unused].expired()) known.erase(unused);
      unused->Unref();
    });
    entry = shared;
    return shared;
  }

  // As TensorFlow's first lookup in a table does. Once that is pinned, it would copy it to do so.
  static void ReadyForLookups(tf::Var& variable) {
    const tf::mutex_lock lock(*variable.mu());
    const tf::Tensor& table = *variable.tensor();
    if (table.TotalBytes() >= kLargeBytes && table.RefCountIsOne())
      variable.copy_on_read_mode = true;
  }

  std::deque<Pin> pins_;
  std::vector<std::pair<const Argument*, size_t>> places_;
  std::vector<size_t> others_;
  NoThreads no_threads_;
  Run bound_;
};

}  // namespace pengdnn
