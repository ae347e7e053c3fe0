#include "hosts/pool.h"

#include <pthread.h>

#include <chrono>
#include <thread>

#include "runtime/cpu.h"

namespace pengdnn {
namespace {

// Long enough to stay awake from one layer to the next, and from one call to the next in a loop.
constexpr std::chrono::microseconds kSpinBeforeSleep(200);

}  // namespace

Pool* Pool::shared_ = [] {
  // The child has none of the workers, and one of them may have held the lock.
  pthread_atfork(nullptr, nullptr, [] { shared_ = new Pool(shared_->Count()); });
  return new Pool(1);
}();

Pool& Pool::Shared() { return *shared_; }

void Pool::Resize(int count) {
  const std::lock_guard lock(mutex_);
  count_ = count;
  wake_.notify_all();
}

void Pool::Lend(const std::shared_ptr<Job>& job, int helpers) noexcept {
  try {
    const std::lock_guard lock(mutex_);
    for (; workers_ < helpers; ++workers_) std::thread(&Pool::Serve, this).detach();
    queue_.insert(queue_.end(), helpers, job);
    waiting_ = queue_.size();
  } catch (const std::exception&) {
    return;  // Out of threads or memory: the caller runs every task itself.
  }
  for (int i = 0; i < helpers && job->WantsHelp(); ++i) wake_.notify_one();
}

void Pool::Serve() {
  pthread_setname_np(pthread_self(), "pengdnn");
  while (const auto job = NextJob()) job->Help();
}

std::shared_ptr<Job> Pool::NextJob() {
  std::unique_lock lock(mutex_, std::defer_lock);
  const auto deadline = std::chrono::steady_clock::now() + kSpinBeforeSleep;
  while (!(waiting_.load(std::memory_order_relaxed) > 0 && lock.try_lock())) {
    if (std::chrono::steady_clock::now() > deadline) {
      lock.lock();
      break;
    }
    Pause();
  }
  wake_.wait(lock, [&] { return !queue_.empty() || workers_ >= Count(); });
  if (queue_.empty()) {
    --workers_;
    return nullptr;
  }
  auto job = std::move(queue_.front());
  queue_.pop_front();
  waiting_ = queue_.size();
  return job;
}

}  // namespace pengdnn
