// The tensors and variables that a region's program reads, held for one run.
#pragma once

#include <algorithm>
#include <atomic>
#include <deque>
#include <forward_list>
#include <mutex>
#include <string>

#include "absl/container/inlined_vector.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"

namespace pengdnn {

namespace tf = tensorflow;

// A session's variable that the op knows by name. Finding it anew would cost a small request a
// tenth of its time, and a strong reference would outlive a reset of the session.
class NamedVariable {
 public:
  explicit NamedVariable(std::string name) : name_(std::move(name)) {}

  bool empty() const { return name_.empty(); }
  const std::string& name() const { return name_; }

  absl::Status Find(const tf::ResourceMgr& resources, tf::core::RefCountPtr<tf::Var>& variable) {
    const Weak* last = last_.load(std::memory_order_acquire);
    if (last && (variable = last->GetNewRef())) return absl::OkStatus();
    tf::Var* found;
    TF_RETURN_IF_ERROR(resources.Lookup(resources.default_container(), name_, &found));
    variable.reset(found);
    const std::lock_guard lock(mutex_);
    if (last_.load(std::memory_order_relaxed) == last) {
      last_.store(&every_.emplace_front(found), std::memory_order_release);
    }
    return absl::OkStatus();
  }

 private:
  using Weak = tf::core::WeakPtr<tf::Var>;

  const std::string name_;
  std::atomic<const Weak*> last_{nullptr};
  std::mutex mutex_;
  std::forward_list<Weak> every_;  // Other threads may still be reading the earlier ones.
};

// The program's arguments, with each variable standing for its tensor. Variables stay
// under shared locks for the whole run, so that a table is neither copied nor freed meanwhile.
class Arguments {
 public:
  struct Argument {
    const tf::Tensor* tensor;
    tf::core::RefCountPtr<tf::Var> variable;  // Null for a plain tensor.
  };

  ~Arguments() TF_NO_THREAD_SAFETY_ANALYSIS {
    for (tf::Var* variable : locked_) variable->mu()->unlock_shared();
  }

  // For each of `count` arguments, `named` has a variable, or is empty to take the next input.
  absl::Status Acquire(tf::OpKernelContext* context, std::deque<NamedVariable>& named,
                       size_t count) TF_NO_THREAD_SAFETY_ANALYSIS {
    const tf::ResourceMgr& resources = *context->resource_manager();
    int next_input = 0;
    for (auto name = named.begin(); arguments_.size() < count; ++name) {
      Argument& argument = arguments_.emplace_back();
      if (!name->empty()) {
        TF_RETURN_IF_ERROR(name->Find(resources, argument.variable));
      } else if (argument.tensor = &context->input(next_input++);
                 argument.tensor->dtype() == tf::DT_RESOURCE) {
        const auto handles = argument.tensor->flat<tf::ResourceHandle>();
        if (handles.size() != 1) return absl::InvalidArgumentError("expected one handle");
        TF_RETURN_IF_ERROR(tf::LookupResource(context, handles(0), &argument.variable));
      }
      if (argument.variable) argument.tensor = argument.variable->tensor();
    }
    // Once each and in address order, as TensorFlow's writers lock, or the two could deadlock.
    for (const Argument& argument : arguments_) {
      if (argument.variable) locked_.push_back(argument.variable.get());
    }
    std::sort(locked_.begin(), locked_.end());
    locked_.erase(std::unique(locked_.begin(), locked_.end()), locked_.end());
    for (tf::Var* variable : locked_) variable->mu()->lock_shared();
    for (const Argument& argument : arguments_) {
      if (!argument.tensor->IsInitialized()) {
        return absl::FailedPreconditionError("uninitialized variable");
      }
    }
    return absl::OkStatus();
  }

  const Argument& operator[](size_t i) const { return arguments_[i]; }

 private:
  static constexpr size_t kUsualCount = 128;  // So many take no heap allocation.
  absl::InlinedVector<Argument, kUsualCount> arguments_;
  absl::InlinedVector<tf::Var*, kUsualCount> locked_;
};

}  // namespace pengdnn
