// Keeps a copy of packed weights on each NUMA node whose threads read them.
#pragma once

#include <array>
#include <atomic>

#include "runtime/memory.h"

namespace pengdnn {

// The calling thread's. It is 0 on a machine with one node.
unsigned CurrentNode();

// Linux puts a page on the node of the thread that first writes it, so each node makes its own
// copy.
class LocalPages {
 public:
  // For all of a process's copies on one node. Past it, threads read the first node's pages.
  static constexpr size_t kMostCopiedBytes = 256 << 20;

  explicit LocalPages(Pages pages, unsigned node = CurrentNode());
  LocalPages(const LocalPages&) = delete;
  ~LocalPages();

  // It never waits: while one thread copies, the others get the original.
  const Pages& On(unsigned node = CurrentNode()) const {
    return node == home_ ? original_ : CopyOn(node % kNodes);
  }

 private:
  static constexpr unsigned kNodes = 16;  // Any more share their copies.

  struct Copy {
    std::atomic<const Pages*> ready{nullptr};
    std::atomic<bool> is_claimed{false};
    Pages pages;
  };

  const Pages& CopyOn(unsigned node) const;

  inline static std::array<std::atomic<size_t>, kNodes> copied_bytes_{};
  const Pages original_;
  const unsigned home_;
  mutable std::array<Copy, kNodes> copies_;
};

}  // namespace pengdnn
