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
  explicit Arguments(const Pins& pins) : pins_(pins) {}
  ~Arguments() TF_NO_THREAD_SAFETY_ANALYSIS {
    for (tf::mutex* mutex : locked_) mutex->unlock_shared();
  }

  absl::Status Acquire(tf::OpKernelContext* context,
                       std::deque<Source>& sources) TF_NO_THREAD_SAFETY_ANALYSIS {
    Mutexes mutexes;
    int next_input = 0;
    for (const size_t i : pins_.others()) {
      Source& source = sources[i];
      Argument& argument = unpinned_.emplace_back();
      Source::Resource resource;
      const Source::Found* found = nullptr;
      if (!source.is_input()) {
        TF_RETURN_IF_ERROR(source.Find(context, resource, found));
      } else if (argument.tensor = &context->input(next_input++);
                 argument.tensor->dtype() == tf::DT_RESOURCE) {
        TF_RETURN_IF_ERROR(Follow(context, source, *argument.tensor, resource, found));
      }
      if (!resource) {
        if (argument.tensor->IsInitialized()) continue;
        return absl::FailedPreconditionError("uninitialized variable");
      }
      if (source.kind() == Source::kVariable) {
        argument.variable = static_cast<tf::Var*>(resource.get());
        argument.tensor = argument.variable->tensor();
        mutexes.push_back(argument.variable->mu());
      } else {
        argument.tensor = found->tensor;
        argument.vocabulary = found->vocabulary.get();
        if (found->mutex) mutexes.push_back(found->mutex);
      }
      resources_.push_back(std::move(resource));
    }
    if (mutexes.empty()) return absl::OkStatus();
    // Once each and in address order, as TensorFlow's writers lock, or the two could deadlock.
    std::sort(mutexes.begin(), mutexes.end());
    locked_.assign(mutexes.begin(), std::unique(mutexes.begin(), mutexes.end()));
    for (tf::mutex* mutex : locked_) mutex->lock_shared();
    for (const Argument& argument : unpinned_) {
      if (argument.tensor && !argument.tensor->IsInitialized()) {
        return absl::FailedPreconditionError("uninitialized variable");
      }
    }
    return absl::OkStatus();
  }

  const Argument& operator[](size_t i) const { return pins_.Of(i, unpinned_.data()); }
  bool AreOnlyPinsAndTensors() const { return resources_.empty(); }

 private:
  static constexpr size_t kUsualCount = 128;  // So many take no heap allocation.
  using Mutexes = absl::InlinedVector<tf::mutex*, kUsualCount>;

  static absl::Status Follow(tf::OpKernelContext* context, Source& source, const tf::Tensor& input,
                             Source::Resource& resource, const Source::Found*& found) {
    const auto handles = input.flat<tf::ResourceHandle>();
    if (handles.size() != 1) return absl::InvalidArgumentError("expected one handle");
    if (source.kind() == Source::kTable) {
      return source.Follow(context, handles(0), resource, found);
    }
    tf::core::RefCountPtr<tf::Var> variable;
    TF_RETURN_IF_ERROR(tf::LookupResource(context, handles(0), &variable));
    resource.reset(variable.release());
    return absl::OkStatus();
  }

  const Pins& pins_;
  absl::InlinedVector<Argument, kUsualCount> unpinned_;
  absl::InlinedVector<Source::Resource, kUsualCount> resources_;
  Mutexes locked_;
};

}  // namespace pengdnn
