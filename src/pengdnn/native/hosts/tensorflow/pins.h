// The named weights and tables that no signature changes, held from one request to the next.
#pragma once

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <vector>

#include "hosts/tensorflow/sources.h"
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

// A lock and a reference for each would be most of a small request, and would have all cores write
// to the same lines. A pin keeps the tensor's memory alive instead, and a request only looks
// whether the variable still has that tensor.
class Pins {
 public:
  struct Pin {
    std::shared_ptr<tf::ResourceBase> resource;
    const Vocabulary* vocabulary = nullptr;
    tf::Var* variable = nullptr;
    const tf::Tensor* live = nullptr;
    char seen[sizeof(tf::Tensor)];  // The bytes of `live`: its shape, and its buffer's address.
    tf::Tensor tensor;
    std::vector<int64_t> dims;
    Array array;
  };

  absl::Status Acquire(tf::OpKernelContext* context, std::deque<Source>& sources,
                       const Description& program) {
    by_argument_.resize(program.arguments.size());
    for (size_t i = 0; i < program.arguments.size(); ++i) {
      Source& source = sources[i];
      // A write to a string may free its bytes, so a table of them is read under its lock.
      const bool is_text = program.arguments[i].dtype == DType::kStringTable;
      if (source.is_input() || !program.arguments[i].is_weight || is_text) continue;
      Source::Resource resource;
      const Source::Found* found;
      TF_RETURN_IF_ERROR(source.Follow(context, source.Handle(context), resource, found));
      Pin& pin = pins_.emplace_back();
      by_argument_[i] = &pin;
      pin.resource = Shared(std::move(resource));
      pin.array = {pin.vocabulary = found->vocabulary.get(), DType::kVocabulary};
      if (pin.vocabulary) continue;
      if (source.kind() == Source::kVariable) {
        pin.variable = static_cast<tf::Var*>(pin.resource.get());
        if (program.arguments[i].read_by_phases) ReadyForLookups(*pin.variable);
      }
      const tf::tf_shared_lock lock(*(pin.variable ? pin.variable->mu() : found->mutex));
      pin.live = pin.variable ? pin.variable->tensor() : found->tensor;
      if (!pin.live->IsInitialized())
        return absl::FailedPreconditionError("uninitialized variable");
      std::memcpy(pin.seen, pin.live, sizeof pin.seen);
      pin.tensor = *pin.live;
      for (const auto dim : pin.tensor.shape()) pin.dims.push_back(dim.size);
      pin.array = {pin.tensor.data(), DTypeOf(pin.tensor.dtype()), pin.dims.size(),
                   pin.dims.data()};
    }
    return absl::OkStatus();
  }

  // A session that is reset drops its own reference to each resource.
  bool AreCurrent() const {
    for (const Pin& pin : pins_) {
      if (pin.resource->RefCountIsOne()) return false;
      if (pin.live && std::memcmp(pin.seen, pin.live, sizeof pin.seen) != 0) return false;
    }
    return true;
  }

  // Null for an argument that has none.
  const Pin* operator[](size_t argument) const { return by_argument_[argument]; }

 private:
  static constexpr size_t kLargeBytes = 64 << 20;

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
  std::vector<const Pin*> by_argument_;
};

}  // namespace pengdnn
