// The one cache of prepared weights.
//
// A prepared copy lives for as long as a host holds it. Until then, any program with the same
// preparation finds it, provided that the weights are the same ones and have not changed.
#pragma once

#include <any>
#include <atomic>
#include <memory>
#include <vector>

#include "runtime/nodes.h"
#include "runtime/run.h"

namespace pengdnn {

// What a host knows of the weights that it has bound to a run.
class Weights {
 public:
  // Equal for the same weight, for as long as its snapshot exists.
  virtual uint64_t Identity(size_t /*argument*/) const = 0;
  virtual std::any Snapshot(size_t /*argument*/) const { return {}; }
  virtual bool Matches(size_t /*argument*/, const std::any& /*snapshot*/) const { return true; }

 protected:
  ~Weights() = default;
};

// Stands for one list of a preparation's sources, which count as unchanged meanwhile. It does not
// tell arguments apart, so other sources need another.
class FrozenWeights final : public Weights {
 public:
  uint64_t Identity(size_t) const override { return serial_; }

 private:
  inline static std::atomic<uint64_t> made_{0};
  uint64_t serial_ = ++made_;
};

struct Prepared {
  std::vector<std::any> snapshots;
  LocalPages pages;

  bool IsCurrent(const Description::Preparation& recipe, const Weights& weights) const;
};

// Finds or makes a preparation's result.
std::shared_ptr<const Prepared> FindOrPrepare(Run& run, size_t preparation, const Weights& weights);

}  // namespace pengdnn
