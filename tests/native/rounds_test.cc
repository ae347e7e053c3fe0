// A program with strings, ragged rows, calls, a late size and a loop. support/phases.py writes it.
#include <cstring>

#include "check.h"
#include "hosts/pool.h"
#include "runtime/run.h"

namespace pengdnn::testing {
namespace {

// Counts the separators in some strings. With an output, it lists each one's row too.
struct Split {
  explicit Split(Reader& constants) : separator(constants.Take(1)[0]) {}

  void operator()(Frame& frame) const {
    const auto strings = frame.At<String>(0);
    const auto offsets = frame.At<int32_t>(1);
    int64_t found = 0;
    for (int64_t row = 0; row + 1 < offsets.count; ++row) {
      for (int64_t i = offsets[row]; i < offsets[row + 1]; ++i) {
        if (strings[i]->empty()) frame.Fail(0, i);
        for (const char byte : *strings[i]) {
          if (byte != separator) continue;
          if (frame.call.operands.size() > 2) frame.At<int64_t>(2)[found] = row;
          ++found;
        }
      }
    }
    frame.sizes[frame.call.sizes[0].slot()] = found;
  }

  const char separator;
};

std::vector<int64_t> Serve(const std::vector<std::string_view>& texts,
                           const std::vector<int32_t>& offsets) {
  pengdnn::Register<Split>("test.split");
  const Program program({Compiled("phases"), Compiled("phases-neon")});
  std::vector<String> strings;
  for (const auto& text : texts) strings.push_back(&text);
  const int64_t counts[] = {static_cast<int64_t>(texts.size()),
                            static_cast<int64_t>(offsets.size())};
  Pool::Shared().Resize(3);
  Run run(program, Pool::Shared());
  run.Bind(0, {strings.data(), DType::kString, 1, &counts[0], nullptr});
  run.Bind(1, {offsets.data(), DType::kI32, 1, &counts[1], nullptr});
  run.Plan();
  std::vector<int64_t> result;
  run.Execute([&](size_t output) {
    result.resize(run.Value(program.outputs[output].dims[0]));
    return result.data();
  });
  return result;
}

TEST(ALateSizeGivesAnOutputThatALoopThenWorksOn) {
  // The loop makes x into 10 * x + step, once for each string.
  CHECK(Serve({"a,b", "c", ",,"}, {0, 2, 2, 3}) == std::vector<int64_t>({12, 2012, 2012}));
  CHECK(Serve({}, {0}).empty());
}

TEST(ALateSizeIsChecked) {
  CHECK(Throws<BadArgument>("too many separators: 6 and 5", [] { Serve({",,,,,,"}, {0, 1}); }));
}

TEST(AFunctionsFaultHasItsKindAndPosition) {
  CHECK(Throws<Malformed>("an empty string, in row 1", [] { Serve({"a", "", ""}, {0, 3}); }));
}

TEST(OffsetsMustRiseFromZeroToTheCountOfValues) {
  const std::pair<std::vector<int32_t>, int> cases[] = {
      {{}, 0}, {{1, 2}, 0}, {{0, 1}, 1}, {{0, 3, 2}, 1}, {{0, 2, 1, 2}, 2}, {{0, -1, 2}, 1}};
  for (const auto& each : cases) {
    const auto words = "rise from 0 to 2, unlike its entry " + std::to_string(each.second);
    CHECK(Throws<Malformed>(words, [&] { Serve({"a", "b"}, each.first); }));
  }
}

}  // namespace
}  // namespace pengdnn::testing
