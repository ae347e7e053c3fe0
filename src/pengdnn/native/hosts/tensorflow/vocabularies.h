// Copies TensorFlow's immutable hash tables into vocabularies, once for all the ops that read one.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "features/vocabulary.h"
#include "hosts/tensorflow/resources.h"
#include "tensorflow/core/framework/lookup_interface.h"
#include "tensorflow/core/framework/resource_mgr.h"

namespace pengdnn {

class Vocabularies {
 public:
  using Table = tf::lookup::LookupInterface;

  // From the live table, so it does not matter whether a list, a file or a checkpoint filled that.
  static absl::Status Of(tf::OpKernelContext* context, tf::ResourceHandle handle, Table* table,
                         std::shared_ptr<const Vocabulary>& vocabulary) {
    static auto& shared = *new Vocabularies;
    const std::lock_guard lock(shared.mutex_);
    const auto known = shared.entries_.find(table);
    if (known != shared.entries_.end() && known->second.table.GetNewRef()) {
      if ((vocabulary = known->second.vocabulary.lock())) return absl::OkStatus();
    }
    TF_RETURN_IF_ERROR(Build(context, std::move(handle), *table, vocabulary));
    for (auto entry = shared.entries_.begin(); entry != shared.entries_.end();) {
      entry = entry->second.vocabulary.expired() ? shared.entries_.erase(entry) : std::next(entry);
    }
    shared.entries_.insert_or_assign(table, Entry{tf::core::WeakPtr<Table>(table), vocabulary});
    return absl::OkStatus();
  }

 private:
  struct Entry {
    tf::core::WeakPtr<Table> table;  // A later table may have the same address.
    std::weak_ptr<const Vocabulary> vocabulary;
  };

  static absl::Status Build(tf::OpKernelContext* context, tf::ResourceHandle handle, Table& table,
                            std::shared_ptr<const Vocabulary>& vocabulary) {
    tf::Tensor input(tf::DT_RESOURCE, {});
    input.scalar<tf::ResourceHandle>()() = std::move(handle);
    tf::NodeDefBuilder node("pengdnn/export", "LookupTableExportV2");
    node.Input("table", 0, tf::DT_RESOURCE);
    node.Attr("Tkeys", table.key_dtype()).Attr("Tvalues", table.value_dtype());
    return RunKernel(context, node, {tf::TensorValue(&input)}, [&](tf::OpKernelContext& exported) {
      vocabulary = std::make_shared<Vocabulary>(ColumnOf(*exported.mutable_output(0)),
                                                ColumnOf(*exported.mutable_output(1)));
    });
  }

  template <class Column, class Element>
  static Column Copied(const tf::Tensor& tensor) {
    const Element* const first = tensor.flat<Element>().data();
    return Column(first, first + tensor.NumElements());
  }

  static Vocabulary::Column ColumnOf(const tf::Tensor& tensor) {
    if (tensor.dtype() == tf::DT_STRING) return Copied<Vocabulary::Strings, tf::tstring>(tensor);
    if (tensor.dtype() == tf::DT_INT32) return Copied<Vocabulary::Integers, int32_t>(tensor);
    if (tensor.dtype() == tf::DT_INT64) return Copied<Vocabulary::Integers, int64_t>(tensor);
    throw absl::InvalidArgumentError("pengdnn: a table has other types than its node declares");
  }

  std::mutex mutex_;
  std::map<const Table*, Entry> entries_;
};

}  // namespace pengdnn
