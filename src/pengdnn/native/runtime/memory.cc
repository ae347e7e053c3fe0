#include "runtime/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <new>
#include <system_error>

namespace pengdnn {
namespace {

// One outsized request should not pin memory on every thread that served it.
constexpr size_t kMostKept = 16 << 20;

size_t RoundUp(size_t n, size_t step) { return (n + step - 1) / step * step; }

}  // namespace

Pages::Pages(size_t bytes) {
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t alignment = bytes >= kHugeFrom ? kHugePage : page;
  if (bytes > PTRDIFF_MAX) throw std::bad_alloc();
  const size_t size = RoundUp(std::max<size_t>(bytes, 1), alignment), slack = alignment - page;
  void* mapped =
      mmap(nullptr, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  const size_t before = -reinterpret_cast<uintptr_t>(mapped) % alignment;
  data_ = static_cast<char*>(mapped) + before;
  size_ = size;
  if (before > 0) munmap(mapped, before);
  if (before < slack) munmap(data_ + size, slack - before);
  if (alignment == kHugePage) madvise(data_, size, MADV_HUGEPAGE);
}

Pages& Pages::operator=(Pages&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

Pages::~Pages() {
  if (data_) munmap(data_, size_);
}

Pages Pages::Executable(std::string_view image) {
  Pages pages(image.size());
  std::memcpy(pages.data_, image.data(), image.size());
  if (mprotect(pages.data_, pages.size_, PROT_READ | PROT_EXEC) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make a program executable");
  }
  __builtin___clear_cache(pages.data_, pages.data_ + image.size());
  return pages;
}

Scratch::Scratch(Kept& kept, size_t bytes) : kept_(&kept) {
  for (; kept_->is_lent; kept_ = kept_->nested.get()) {
    if (!kept_->nested) kept_->nested = std::make_unique<Kept>();
  }
  if (kept_->pages.size() < bytes) kept_->pages = Pages(bytes);
  kept_->is_lent = true;
}

Scratch::~Scratch() {
  if (kept_->pages.size() > kMostKept) kept_->pages = Pages();
  kept_->is_lent = false;
}

}  // namespace pengdnn
