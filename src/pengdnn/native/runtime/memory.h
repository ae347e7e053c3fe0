// Page-aligned memory for code, packed weights and scratch.
#pragma once

#include <cstddef>
#include <string_view>
#include <utility>

namespace pengdnn {

// Mapped directly, so that it returns to the system when its model is unloaded.
class Pages {
 public:
  Pages() = default;
  explicit Pages(size_t bytes);  // Throws std::bad_alloc.
  Pages(Pages&& other) noexcept { *this = std::move(other); }
  Pages& operator=(Pages&& other) noexcept;
  ~Pages();

  // A copy of `image` that is executable, and no longer writable.
  static Pages Executable(std::string_view image);

  char* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  char* data_ = nullptr;
  size_t size_ = 0;
};

// A loan of pages that a thread keeps between runs, and so in its cache and on its NUMA node.
class Scratch {
 public:
  Scratch(Pages& kept, size_t bytes);
  ~Scratch();
  Scratch(const Scratch&) = delete;

  char* data() const { return kept_.data(); }

 private:
  Pages& kept_;
};

}  // namespace pengdnn
