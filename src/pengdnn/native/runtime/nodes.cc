#include "runtime/nodes.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <new>

namespace pengdnn {
namespace {

const bool kHasSeveralNodes = access("/sys/devices/system/node/node1", F_OK) == 0;

}  // namespace

unsigned CurrentNode() {
  if (!kHasSeveralNodes) return 0;
  // The CPU's number is cheap to read, and its node takes a system call.
  thread_local unsigned cpu = -1, node = 0;
  if (static_cast<unsigned>(sched_getcpu()) != cpu) syscall(SYS_getcpu, &cpu, &node, nullptr);
  return node;
}

LocalPages::LocalPages(Pages pages, unsigned node) : original_(std::move(pages)), home_(node) {}

LocalPages::~LocalPages() {
  for (unsigned node = 0; node < kNodes; ++node) {
    if (const size_t bytes = copies_[node].pages.size()) copied_bytes_[node] -= bytes;
  }
}

const Pages& LocalPages::CopyOn(unsigned node) const {
  Copy& copy = copies_[node];
  if (const Pages* ready = copy.ready.load(std::memory_order_acquire)) return *ready;
  if (copy.is_claimed.exchange(true)) return original_;
  const size_t bytes = original_.size();
  try {
    if ((copied_bytes_[node] += bytes) <= kMostCopiedBytes) copy.pages = Pages(bytes);
  } catch (const std::bad_alloc&) {
    // The original will do.
  }
  if (copy.pages.data()) {
    std::memcpy(copy.pages.data(), original_.data(), bytes);
  } else {
    copied_bytes_[node] -= bytes;
  }
  const Pages* const ready = copy.pages.data() ? &copy.pages : &original_;
  copy.ready.store(ready, std::memory_order_release);
  return *ready;
}

}  // namespace pengdnn
