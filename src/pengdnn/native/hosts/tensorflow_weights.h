// Prepared weights, and how the TensorFlow op knows that they are still current.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "hosts/tensorflow_arguments.h"
#include "runtime/run.h"

namespace pengdnn {

// A weight as it was when it was packed. Holding on to its tensor makes TensorFlow write any later
// assignment to a new buffer, so an unchanged address means unchanged values, with two exceptions.
class Snapshot {
 public:
  explicit Snapshot(const Arguments::Argument& weight) : tensor_(*weight.tensor) {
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

  bool Matches(const Arguments::Argument& weight) const {
    return weight.tensor->data() == tensor_.data() &&
           std::all_of(kept_.begin(), kept_.end(), [&](const auto& piece) {
             return Bytes(piece.first, piece.second.size()) == piece.second;
           });
  }

 private:
  static constexpr size_t kSampleBytes = 64;

  std::string_view Bytes(size_t at, size_t length) const {
    return {static_cast<const char*>(tensor_.data()) + at, length};
  }
  void Keep(size_t at, size_t length) { kept_.emplace_back(at, Bytes(at, length)); }

  tf::Tensor tensor_;
  std::vector<std::pair<size_t, std::string>> kept_;
};

// Packed or folded weights.
struct Prepared {
  std::vector<Snapshot> sources;
  Pages pages;

  bool IsCurrent(const Description::Preparation& recipe, const Arguments& arguments) const {
    for (size_t i = 0; i < sources.size(); ++i) {
      if (!sources[i].Matches(arguments[recipe.sources[i]])) return false;
    }
    return true;
  }
};

// Finds or makes a preparation's result, one copy for all signatures and fetch sets.
inline std::shared_ptr<const Prepared> SharePrepared(const Program& program, size_t index, Run& run,
                                                     const Arguments& arguments) {
  using Key = std::pair<std::string, std::vector<const void*>>;
  static std::mutex mutex;
  static auto& known = *new std::map<Key, std::weak_ptr<const Prepared>>;

  const auto& recipe = program.preparations[index];
  Key key{recipe.key, {}};
  for (const int64_t source : recipe.sources)
    key.second.push_back(arguments[source].tensor->data());
  const auto find = [&] {
    const auto prepared = known[key].lock();
    return prepared && prepared->IsCurrent(recipe, arguments) ? prepared : nullptr;
  };
  {
    const std::lock_guard lock(mutex);
    if (auto prepared = find()) return prepared;
  }
  // Unlocked, so that a model warming up does not stall the others. Snapshots come first, so that
  // a write during the packing is noticed afterwards.
  const auto fresh = std::make_shared<Prepared>();
  for (const int64_t source : recipe.sources) fresh->sources.emplace_back(arguments[source]);
  fresh->pages = run.Prepare(index);
  const std::lock_guard lock(mutex);
  if (auto rival = find()) return rival;
  known[key] = fresh;
  for (auto entry = known.begin(); entry != known.end();) {
    entry = entry->second.expired() ? known.erase(entry) : std::next(entry);
  }
  return fresh;
}

}  // namespace pengdnn
