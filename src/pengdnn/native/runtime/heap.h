// Memory for what a run's functions make, such as lists and strings. It lasts as long as the run.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

namespace pengdnn {

class Heap {
 public:
  class Cursor;

  Heap();
  ~Heap();

 private:
  using Blocks = std::vector<std::unique_ptr<char[]>>;
  struct Room {
    char *next = nullptr, *end = nullptr;
  };

  // Takes back what is left of `used`, and gives a room of at least so many bytes.
  Room Exchange(Room used, size_t bytes);

  static thread_local Blocks kept_;  // Between runs, so that a request needs no new pages.

  std::mutex mutex_;
  Blocks blocks_, large_;
  size_t used_ = 0;
  std::vector<Room> rooms_;
};

// One task's access to the heap. It takes a lock only when its block is full.
class Heap::Cursor {
 public:
  explicit Cursor(Heap& heap) : heap_(heap) {}
  Cursor(const Cursor&) = delete;
  ~Cursor() {
    if (room_.next != room_.end) heap_.Exchange(room_, 0);
  }

  // Room for up to `most` items, which the next call gives again unless they are kept.
  // It may be null if there are none. Throws std::bad_alloc.
  template <class T>
  T* Reserve(size_t most) {
    if (most > static_cast<size_t>(room_.end - room_.next) / sizeof(T)) Refill(most, sizeof(T));
    return reinterpret_cast<T*>(room_.next);
  }
  void Keep(size_t bytes) { room_.next += (bytes + 7) & ~size_t{7}; }

  template <class T>
  T* Take(size_t count) {
    T* const items = Reserve<T>(count);
    Keep(count * sizeof(T));
    return items;
  }

 private:
  void Refill(size_t count, size_t item_bytes);

  Heap& heap_;
  Room room_;
};

}  // namespace pengdnn
