// The tensors, variables and tables that a region's program reads, held for one run.
#pragma once

#include <algorithm>
#include <deque>

#include "absl/container/inlined_vector.h"
#include "hosts/tensorflow/pins.h"

namespace pengdnn {

// The program's arguments, with each variable standing for its tensor. Those without a pin
// stay under shared locks for the whole run, so that a table is neither copied nor freed meanwhile.
class Arguments {
 public:
  struct Argument {
    const tf::Tensor* tensor = nullptr;
    const Vocabulary* vocabulary = nullptr;
    tf::Var* variable = nullptr;  // Null for a plain tensor, and for a reference variable.
    Source::Resource resource;
  };

  ~Arguments() TF_NO_THREAD_SAFETY_ANALYSIS {
    for (tf::mutex* mutex : locked_) mutex->unlock_shared();
  }

  // The first `count` of the sources.
  absl::Status Acquire(tf::OpKernelContext* context, std::deque<Source>& sources, const Pins& pins,
                       size_t count) TF_NO_THREAD_SAFETY_ANALYSIS {
    Mutexes mutexes;
    int next_input = 0;
    arguments_.reserve(count);
    for (auto source = sources.begin(); arguments_.size() < count; ++source) {
      if (const Pins::Pin* pin = pins[arguments_.size()]) {
        arguments_.push_back({&pin->tensor, pin->vocabulary, pin->variable});
        continue;
      }
      Argument& argument = arguments_.emplace_back();
      const Source::Found* found = nullptr;
      if (!source->is_input()) {
        TF_RETURN_IF_ERROR(source->Find(context, argument.resource, found));
      } else if (argument.tensor = &context->input(next_input++);
                 argument.tensor->dtype() == tf::DT_RESOURCE) {
        TF_RETURN_IF_ERROR(Follow(context, *source, argument, found));
      }
      if (!argument.resource) {
        if (argument.tensor->IsInitialized()) continue;
        return absl::FailedPreconditionError("uninitialized variable");
      }
      if (source->kind() == Source::kVariable) {
        argument.variable = static_cast<tf::Var*>(argument.resource.get());
        argument.tensor = argument.variable->tensor();
        mutexes.push_back(argument.variable->mu());
      } else {
        argument.tensor = found->tensor;
        argument.vocabulary = found->vocabulary.get();
        if (found->mutex) mutexes.push_back(found->mutex);
      }
    }
    // Once each and in address order, as TensorFlow's writers lock, or the two could deadlock.
    std::sort(mutexes.begin(), mutexes.end());
    locked_.assign(mutexes.begin(), std::unique(mutexes.begin(), mutexes.end()));
    for (tf::mutex* mutex : locked_) mutex->lock_shared();
    for (const Argument& argument : arguments_) {
      if (argument.resource && argument.tensor && !argument.tensor->IsInitialized()) {
        return absl::FailedPreconditionError("uninitialized variable");
      }
    }
    return absl::OkStatus();
  }

  const Argument& operator[](size_t i) const { return arguments_[i]; }

 private:
  static constexpr size_t kUsualCount = 128;  // So many take no heap allocation.
  using Mutexes = absl::InlinedVector<tf::mutex*, kUsualCount>;

  static absl::Status Follow(tf::OpKernelContext* context, Source& source, Argument& argument,
                             const Source::Found*& found) {
    const auto handles = argument.tensor->flat<tf::ResourceHandle>();
    if (handles.size() != 1) return absl::InvalidArgumentError("expected one handle");
    if (source.kind() == Source::kTable) {
      return source.Follow(context, handles(0), argument.resource, found);
    }
    tf::core::RefCountPtr<tf::Var> variable;
    TF_RETURN_IF_ERROR(tf::LookupResource(context, handles(0), &variable));
    argument.resource.reset(variable.release());
    return absl::OkStatus();
  }

  absl::InlinedVector<Argument, kUsualCount> arguments_;
  Mutexes locked_;
};

}  // namespace pengdnn
