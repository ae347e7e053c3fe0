// Memory for code, packed weights, scratch and a run's own tables.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>

namespace pengdnn {

constexpr size_t kHugePage = 2 << 20;
// From here on, TLB misses and uneven cache colouring cost more than a huge page's unused part.
constexpr size_t kHugeFrom = 256 << 10;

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
// Loans nest, since a pool may run a helper or another request on the thread that called it.
class Scratch {
 public:
  struct Kept {
    Pages pages;
    bool is_lent = false;
    std::unique_ptr<Kept> nested;  // For a loan that starts during this one.
  };

  Scratch(Kept& kept, size_t bytes);
  ~Scratch();
  Scratch(const Scratch&) = delete;

  char* data() const { return kept_->pages.data(); }

 private:
  Kept* kept_;
};

// An array that takes no heap allocation unless it is unusually long.
template <class T>
class SmallArray {
 public:
  SmallArray(size_t size, T value) : size_(size) { std::fill_n(data_, size, value); }
  SmallArray(const SmallArray& other) : size_(other.size_) {
    std::copy_n(other.data_, size_, data_);
  }

  T* data() const { return data_; }
  T& operator[](size_t i) const { return data_[i]; }

 private:
  static constexpr size_t kUsual = 256;

  const size_t size_;
  const std::unique_ptr<T[]> unusual_{size_ > kUsual ? new T[size_] : nullptr};
  T* const data_ = unusual_ ? unusual_.get() : usual_;
  T usual_[kUsual];
};

}  // namespace pengdnn
