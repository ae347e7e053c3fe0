#include "runtime/weights.h"

#include <map>
#include <mutex>

namespace pengdnn {
namespace {

using Key = std::pair<std::string, std::vector<uint64_t>>;

// Recursive, since looking at an entry may leave the looker as its last holder.
std::recursive_mutex mutex;
// Never destroyed, as a host may let go of its weights while the process exits.
auto& known = *new std::map<Key, std::weak_ptr<const Prepared>>;

void Forget(const Key& key) {
  const std::lock_guard lock(mutex);
  const auto entry = known.find(key);
  if (entry != known.end() && entry->second.expired()) known.erase(entry);
}

}  // namespace

bool Prepared::IsCurrent(const Description::Preparation& recipe, const Weights& weights) const {
  for (size_t i = 0; i < snapshots.size(); ++i) {
    if (!weights.Matches(recipe.sources[i], snapshots[i])) return false;
  }
  return true;
}

std::shared_ptr<const Prepared> FindOrPrepare(Run& run, size_t preparation,
                                              const Weights& weights) {
  const auto& recipe = run.program().preparations[preparation];
  Key key{recipe.key, {}};
  for (const int64_t source : recipe.sources) key.second.push_back(weights.Identity(source));
  const auto find = [&] {
    const std::lock_guard lock(mutex);
    const auto entry = known.find(key);
    const auto prepared = entry == known.end() ? nullptr : entry->second.lock();
    return prepared && prepared->IsCurrent(recipe, weights) ? prepared : nullptr;
  };
  if (auto prepared = find()) return prepared;

  // Unlocked, so that a model warming up does not stall the others. Snapshots come first, so that
  // a write during the packing is noticed afterwards.
  std::vector<std::any> snapshots;
  for (const int64_t source : recipe.sources) snapshots.push_back(weights.Snapshot(source));
  const auto forget = [key](Prepared* unused) {
    delete unused;
    Forget(key);
  };
  const std::shared_ptr<Prepared> fresh(
      new Prepared{std::move(snapshots), LocalPages(run.Prepare(preparation))}, forget);
  const std::lock_guard lock(mutex);
  if (auto rival = find()) return rival;
  known[key] = fresh;
  return fresh;
}

}  // namespace pengdnn
