// A value that many threads read on every request, and that is seldom replaced.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <thread>
#include <variant>
#include <vector>

#include "runtime/cost.h"

namespace pengdnn {

// One shared_ptr would have every core write to its count. So each thread keeps a copy in a slot of
// its own, and only reads a version number that all share. The slot also has an `Own`, for what its
// thread derives from the value, which starts afresh with each value.
template <class T, class Own = std::monostate>
class Current {
  struct alignas(128) Slot {
    std::atomic<bool> is_taken{false};
    uint64_t version = 0;
    std::shared_ptr<const T> value;
    Own own;

    void Hold(std::shared_ptr<const T> newer) {
      own = Own();
      value = std::move(newer);
    }
  };

 public:
  // Keeps the value alive.
  class Lease {
   public:
    explicit Lease(Current& owner) : owner_(owner), slot_(owner.Take()) {
      if (!slot_) slot_ = (spare_ = std::make_unique<Slot>()).get();
      if (slot_->version != owner.version_.load(std::memory_order_acquire)) {
        const std::lock_guard lock(owner.mutex_);
        slot_->Hold(owner.value_);
        slot_->version = owner.version_;
      }
    }
    Lease(const Lease&) = delete;
    ~Lease() { owner_.Release(*slot_); }

    // Null until there is one.
    const T* get() const { return slot_->value.get(); }
    const T* operator->() const { return get(); }
    Own& own() const { return slot_->own; }

    void Replace(std::shared_ptr<const T> value) {
      const std::lock_guard lock(owner_.mutex_);
      slot_->Hold(owner_.value_ = std::move(value));
      slot_->version = ++owner_.version_;
      for (Slot& slot : owner_.slots_) {  // So that idle threads keep no old value alive.
        if (!slot.is_taken.exchange(true, std::memory_order_acquire)) owner_.Release(slot);
      }
    }

   private:
    Current& owner_;
    Slot* slot_;
    std::unique_ptr<Slot> spare_;
  };

 private:
  Slot* Take() {
    static std::atomic<size_t> threads{0};
    thread_local size_t place = threads++;
    for (size_t tries = 0; tries < slots_.size(); ++tries, ++place) {
      Slot& slot = slots_[place & (slots_.size() - 1)];
      if (!slot.is_taken.exchange(true, std::memory_order_acquire)) return &slot;
    }
    return nullptr;
  }

  void Release(Slot& slot) {
    if (slot.version != version_.load(std::memory_order_acquire)) slot.Hold(nullptr);
    slot.is_taken.store(false, std::memory_order_release);
  }

  // A power of two, which spares a division.
  std::vector<Slot> slots_{size_t{4} << Magnitude(std::thread::hardware_concurrency())};
  std::atomic<uint64_t> version_{0};
  std::mutex mutex_;
  std::shared_ptr<const T> value_;
};

}  // namespace pengdnn
