#include "runtime/current.h"

#include "check.h"

namespace pengdnn::testing {
namespace {

// Counting a reference is what would make all cores write to one cache line.
TEST(ASteadyReaderTakesNoReferenceAndAnIdleOneKeepsNothingAlive) {
  Current<int> current;
  auto first = std::make_shared<const int>(1);
  Current<int>::Lease(current).Replace(first);
  std::thread([&] {
    CHECK(*Current<int>::Lease(current).get() == 1);
    const long references = first.use_count();
    for (int request = 0; request < 1000; ++request) {
      const Current<int>::Lease lease(current);
      CHECK(lease.get() == first.get() && first.use_count() == references);
    }
  }).join();
  Current<int>::Lease(current).Replace(std::make_shared<const int>(2));
  CHECK(first.use_count() == 1);
}

TEST(WhatAThreadDerivedGoesWithTheValue) {
  Current<int, std::shared_ptr<int>> current;
  using Lease = decltype(current)::Lease;
  const auto derived = std::make_shared<int>(7);
  Lease(current).Replace(std::make_shared<const int>(1));
  Lease(current).own() = derived;
  CHECK(Lease(current).own() == derived);
  std::thread([&] { Lease(current).Replace(std::make_shared<const int>(2)); }).join();
  CHECK(derived.use_count() == 1 && !Lease(current).own());
}

TEST(ReadersSeeEachReplacementWhole) {
  Current<std::vector<int>> current;
  Current<std::vector<int>>::Lease(current).Replace(std::make_shared<std::vector<int>>(9, 0));
  std::vector<std::thread> readers;
  for (int i = 0; i < 8; ++i) {
    readers.emplace_back([&] {
      for (int seen = 0; seen < 500; std::this_thread::yield()) {
        const Current<std::vector<int>>::Lease lease(current);
        CHECK(lease->front() >= seen && lease->front() == lease->back());
        seen = lease->front();
      }
    });
  }
  for (int n = 1; n <= 500; ++n) {
    Current<std::vector<int>>::Lease(current).Replace(std::make_shared<std::vector<int>>(9, n));
  }
  for (auto& reader : readers) reader.join();
}

}  // namespace
}  // namespace pengdnn::testing
