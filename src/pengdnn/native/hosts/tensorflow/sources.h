// Where each of a region's arguments comes from: an input of the op, or a resource of the session.
#pragma once

#include <atomic>
#include <forward_list>
#include <mutex>
#include <string>

#include "hosts/tensorflow/vocabularies.h"
#include "tensorflow/core/framework/resource_var.h"

namespace pengdnn {

// Finding a resource anew would cost a small request a tenth of its time, and a strong reference
// would outlive a reset of the session. So a source remembers what it found, weakly.
class Source {
 public:
  enum Kind { kVariable, kReferenceVariable, kTable };
  using Resource = tf::core::RefCountPtr<tf::ResourceBase>;

  struct Found {
    tf::core::WeakPtr<tf::ResourceBase> resource;
    const tf::Tensor* tensor = nullptr;  // Of a reference variable, with the lock on it.
    tf::mutex* mutex = nullptr;
    std::shared_ptr<const Vocabulary> vocabulary;
  };

  // Without a name, it is the op's next input.
  Source(Kind kind, std::string name) : kind_(kind), name_(std::move(name)) {}

  Kind kind() const { return kind_; }
  bool is_input() const { return name_.empty(); }

  tf::ResourceHandle Handle(tf::OpKernelContext* context) const {
    const std::string& container = context->resource_manager()->default_container();
    if (kind_ == kTable)
      return tf::MakeResourceHandle<Vocabularies::Table>(context, container, name_);
    auto handle = tf::MakeResourceHandle<tf::Var>(context, container, name_);
    // No header has the class of a VariableV2's resource. This is the hash of its name.
    if (kind_ == kReferenceVariable) handle.set_hash_code(tf::Hash64("N10tensorflow9LegacyVarE"));
    return handle;
  }

  // Of a source with a name. `resource` keeps it alive.
  absl::Status Find(tf::OpKernelContext* context, Resource& resource, const Found*& found) {
    found = last_.load(std::memory_order_acquire);
    if (found && (resource = found->resource.GetNewRef())) return absl::OkStatus();
    return Follow(context, Handle(context), resource, found);
  }

  absl::Status Follow(tf::OpKernelContext* context, const tf::ResourceHandle& handle,
                      Resource& resource, const Found*& found) {
    tf::ResourceBase* base;
    if (kind_ == kTable) TF_RETURN_IF_ERROR(handle.ValidateType<Vocabularies::Table>());
    TF_RETURN_IF_ERROR(tf::LookupResource(context, handle, &base));
    resource.reset(base);
    const auto is_known = [&] {
      found = last_.load(std::memory_order_acquire);
      return found && found->resource.GetNewRef().get() == base;
    };
    if (is_known()) return absl::OkStatus();
    const std::lock_guard lock(mutex_);
    if (is_known()) return absl::OkStatus();
    Found fresh{tf::core::WeakPtr<tf::ResourceBase>(base)};
    if (kind_ == kTable) {
      auto* const table = static_cast<Vocabularies::Table*>(base);
      TF_RETURN_IF_ERROR(Vocabularies::Of(context, handle, table, fresh.vocabulary));
    } else if (kind_ == kReferenceVariable) {
      TF_RETURN_IF_ERROR(OpenReference(context, fresh));
    }
    last_.store(found = &every_.emplace_front(std::move(fresh)), std::memory_order_release);
    return absl::OkStatus();
  }

 private:
  absl::Status OpenReference(tf::OpKernelContext* context, Found& found) const {
    tf::NodeDefBuilder node("pengdnn/variable", "VariableV2");
    node.Attr("shared_name", name_).Attr("dtype", tf::DT_FLOAT).Attr("shape", tf::TensorShape());
    return RunKernel(context, node, {}, [&](tf::OpKernelContext& opened) {
      const tf::TensorValue reference = opened.release_output(0);
      found.tensor = reference.tensor;
      found.mutex = reference.mutex_if_ref;
    });
  }

  const Kind kind_;
  const std::string name_;
  std::atomic<const Found*> last_{nullptr};
  std::mutex mutex_;
  std::forward_list<Found> every_;  // Other threads may still be reading the earlier ones.
};

}  // namespace pengdnn
