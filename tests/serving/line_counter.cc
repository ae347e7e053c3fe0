// Stands in for ThreadSanitizer's runtime, to which the compiler reports every write. It counts the
// writes to a cache line that another thread wrote last. Only one thread may run at a time.
#include <pthread.h>

#include <cstddef>
#include <cstdint>

namespace {

struct Line {
  uintptr_t number;
  pthread_t writer;
};

Line lines[1 << 20];
int64_t handovers = 0;

void Write(const volatile void* address) {
  const uintptr_t number = reinterpret_cast<uintptr_t>(address) / 64;
  Line& line = lines[number * 0x9e3779b97f4a7c15 >> 44];
  handovers += line.number == number && line.writer != pthread_self();
  line = {number, pthread_self()};
}

}  // namespace

#define PLAIN(bytes)                                \
  void __tsan_read##bytes(void*) {}                 \
  void __tsan_unaligned_read##bytes(void*) {}       \
  void __tsan_write##bytes(void* at) { Write(at); } \
  void __tsan_unaligned_write##bytes(void* at) { Write(at); }

#define UPDATE(bits, name, builtin)                                                        \
  uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t* at, uint##bits##_t x, int) { \
    return Write(at), builtin(at, x, __ATOMIC_SEQ_CST);                                    \
  }

#define SWAP(bits, name)                                                                           \
  int __tsan_atomic##bits##_##name(uint##bits##_t* at, uint##bits##_t* old, uint##bits##_t x, int, \
                                   int) {                                                          \
    return Write(at),                                                                              \
           __atomic_compare_exchange_n(at, old, x, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);         \
  }

#define ATOMIC(bits)                                                   \
  uint##bits##_t __tsan_atomic##bits##_load(uint##bits##_t* at, int) { \
    return __atomic_load_n(at, __ATOMIC_SEQ_CST);                      \
  }                                                                    \
  UPDATE(bits, store, __atomic_exchange_n)                             \
  UPDATE(bits, exchange, __atomic_exchange_n)                          \
  UPDATE(bits, fetch_add, __atomic_fetch_add)                          \
  UPDATE(bits, fetch_sub, __atomic_fetch_sub)                          \
  UPDATE(bits, fetch_or, __atomic_fetch_or)                            \
  UPDATE(bits, fetch_and, __atomic_fetch_and)                          \
  SWAP(bits, compare_exchange_strong)                                  \
  SWAP(bits, compare_exchange_weak)

// Locks are taken in code that is not instrumented, so the linker sends their calls here.
#define LOCK(name)          \
  int __real_##name(void*); \
  int __wrap_##name(void* lock) { return Write(lock), __real_##name(lock); }

extern "C" {

__attribute__((visibility("default"))) int64_t Handovers() { return handovers; }

void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
void __tsan_vptr_read(void*) {}
void __tsan_vptr_update(void* at, void*) { Write(at); }
void __tsan_read_range(void*, size_t) {}
void __tsan_write_range(char* at, size_t bytes) {
  for (size_t i = 0; i < bytes; i += 64) Write(at + i);
}
void __tsan_atomic_thread_fence(int) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

// clang-format off
PLAIN(1) PLAIN(2) PLAIN(4) PLAIN(8) PLAIN(16)
ATOMIC(8) ATOMIC(16) ATOMIC(32) ATOMIC(64)
LOCK(pthread_mutex_lock) TENSORFLOWS_LOCKS
// clang-format on
}
