#include "runtime/nodes.h"

#include <cstring>
#include <thread>
#include <vector>

#include "check.h"

namespace pengdnn::testing {
namespace {

Pages Filled(size_t bytes) {
  Pages pages(bytes);
  for (size_t i = 0; i < bytes; i += 997) pages.data()[i] = static_cast<char>(i);
  return pages;
}

TEST(EachNodeGetsOneCopyAndTheFirstNone) {
  Pages pages = Filled(300'000);
  const char* const original = pages.data();
  const LocalPages local(std::move(pages), 2);
  CHECK(local.On(2).data() == original);
  const char* const copy = local.On(0).data();
  CHECK(copy != original && std::memcmp(copy, original, 300'000) == 0);
  CHECK(local.On(0).data() == copy);
  CHECK(local.On(1).data() != copy && local.On(1).data() != original);
  CHECK(std::memcmp(local.On(1000).data(), original, 300'000) == 0);
}

TEST(NoThreadReadsACopyBeforeItIsWhole) {
  constexpr size_t kBytes = 8 << 20;
  const LocalPages local(Filled(kBytes), 0);
  std::vector<std::thread> readers;
  for (unsigned i = 0; i < 6; ++i) {
    readers.emplace_back([&, i] {
      for (int request = 0; request < 20; ++request) {
        const char* const last = local.On(1 + i % 2).data() + kBytes - 4096;
        CHECK(std::memcmp(last, local.On(0).data() + kBytes - 4096, 4096) == 0);
      }
    });
  }
  for (auto& reader : readers) reader.join();
}

TEST(CopiesStopAtTheirLimitAndResumeWhenOthersAreFreed) {
  const auto is_copied = [](const LocalPages& local) { return &local.On(1) != &local.On(0); };
  {
    const LocalPages large(Pages(LocalPages::kMostCopiedBytes), 0);
    CHECK(is_copied(large));
    CHECK(!is_copied(LocalPages(Pages(1), 0)));
  }
  CHECK(is_copied(LocalPages(Pages(1), 0)));
}

}  // namespace
}  // namespace pengdnn::testing
