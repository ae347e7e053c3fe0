#include "runtime/heap.h"

#include <algorithm>
#include <new>
#include <utility>

namespace pengdnn {
namespace {

constexpr size_t kBlockBytes = 64 << 10, kMostKeptBlocks = 256;
constexpr size_t kLeastRoom = 1 << 10;  // A smaller rest is not worth handing on.
constexpr size_t kMostBytes = size_t{1} << 40;

}  // namespace

thread_local Heap::Blocks Heap::kept_;

Heap::Heap() {
  blocks_.swap(kept_);
  rooms_.reserve(64);
}

Heap::~Heap() {
  blocks_.resize(std::min(blocks_.size(), kMostKeptBlocks));
  kept_.swap(blocks_);
}

Heap::Room Heap::Exchange(Room used, size_t bytes) {
  const auto size = [](Room room) { return static_cast<size_t>(room.end - room.next); };
  const std::lock_guard lock(mutex_);
  Room room;
  if (bytes > kBlockBytes) {
    room.next = large_.emplace_back(std::unique_ptr<char[]>(new char[bytes])).get();
    room.end = room.next + bytes;
  } else if (bytes && !rooms_.empty() && size(rooms_.back()) >= bytes) {
    room = rooms_.back();
    rooms_.pop_back();
  } else if (bytes) {
    if (used_ == blocks_.size()) blocks_.push_back(std::unique_ptr<char[]>(new char[kBlockBytes]));
    room.next = blocks_[used_++].get();
    room.end = room.next + kBlockBytes;
  }
  // Within the capacity, since a destructor calls this and must not throw.
  if (size(used) >= kLeastRoom && rooms_.size() < rooms_.capacity()) rooms_.push_back(used);
  return room;
}

void Heap::Cursor::Refill(size_t count, size_t item_bytes) {
  if (count > kMostBytes / item_bytes) throw std::bad_alloc();
  room_ = heap_.Exchange(room_, (count * item_bytes + 7) & ~size_t{7});
}

}  // namespace pengdnn
