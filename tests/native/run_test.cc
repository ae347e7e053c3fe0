#include "runtime/run.h"

#include <string>
#include <thread>
#include <vector>

#include "check.h"
#include "hosts/pool.h"
#include "phase.h"
#include "runtime/weights.h"

namespace pengdnn::testing {
namespace {

constexpr int64_t kRows = 50, kDepth = 16, kColumns = 256;

// table[ids] @ weights, where row i of the table is all i and column j of the weights all j.
class Model {
 public:
  Model() : table_(kRows * kDepth), weights_(kDepth * kColumns) {
    for (size_t i = 0; i < table_.size(); ++i) table_[i] = i / kDepth;
    for (size_t i = 0; i < weights_.size(); ++i) weights_[i] = i % kColumns;
    Run run(program_, Pool::Shared());
    Bind(run, {}, 1);
    for (size_t i = 0; i < program_.preparations.size(); ++i) prepared_.push_back(run.Prepare(i));
  }

  std::vector<float> Serve(const std::vector<int64_t>& ids, size_t rank = 1,
                           Threads& threads = Pool::Shared()) const {
    Run run(program_, threads);
    Bind(run, ids, rank);
    for (size_t i = 0; i < prepared_.size(); ++i) run.SetPrepared(i, prepared_[i]);
    std::vector<float> scores(ids.size() * kColumns);
    run.SetOutput(0, scores.data());
    run.Execute();
    return scores;
  }

 private:
  void Bind(Run& run, const std::vector<int64_t>& ids, size_t rank) const {
    const int64_t table[] = {kRows, kDepth}, weights[] = {kDepth, kColumns};
    const int64_t batch[] = {static_cast<int64_t>(ids.size()), 1};
    run.Bind(0, {table_.data(), DType::kF32, 2, table, nullptr});
    run.Bind(1, {weights_.data(), DType::kF32, 2, weights, nullptr});
    run.Bind(2, {ids.data(), DType::kI64, rank, batch, nullptr});
    run.Plan();
  }

  const Program program_{{Compiled("model-avx2"), Compiled("model-neon")}};
  std::vector<float> table_, weights_;
  std::vector<Pages> prepared_;
};

TEST(ConcurrentRunsEachGetTheirOwnScoresOrError) {
  Pool::Shared().Resize(3);
  const Model model;
  const auto client = [&](int64_t first) {
    for (const size_t batch : {0, 1, 700, 5, 64, 2, 333}) {
      std::vector<int64_t> ids(batch);
      for (size_t i = 0; i < batch; ++i) ids[i] = (first + i) % kRows;
      const std::vector<float> scores = model.Serve(ids);
      for (size_t i = 0; i < scores.size(); ++i) {
        CHECK(scores[i] == ids[i / kColumns] * kDepth * (i % kColumns));
      }
      CHECK(Throws<BadArgument>("ids has shape", [&] { model.Serve(ids, 2); }));
      ids.push_back(kRows + first);
      CHECK(Throws<BadId>("= " + std::to_string(ids.back()), [&] { model.Serve(ids); }));
    }
  };
  std::vector<std::thread> clients;
  for (int64_t first = 0; first < 4; ++first) clients.emplace_back(client, first);
  for (auto& thread : clients) thread.join();
}

TEST(ABadIdNamesItsArgumentAndPosition) {
  try {
    Model().Serve({3, kRows, -1});
    CHECK(false);
  } catch (const BadId& error) {
    CHECK(error.argument == 2 && error.position == 1);
  }
}

TEST(PreparedWeightsAreSharedWhileHeldAndUnchanged) {
  struct : Weights {
    uint64_t Identity(size_t) const override { return identity; }
    std::any Snapshot(size_t) const override { return version; }
    bool Matches(size_t, const std::any& then) const override {
      return std::any_cast<int>(then) == version;
    }
    int identity = 0, version = 0;
  } weights;
  const auto find = [&] {
    const Program program({Compiled("model-avx2"), Compiled("model-neon")});
    const std::vector<float> data(kDepth * kColumns);
    const int64_t dims[] = {kDepth, kColumns};
    Run run(program, Pool::Shared());
    run.Bind(1, {data.data(), DType::kF32, 2, dims, nullptr});
    return FindOrPrepare(run, 0, weights);
  };
  auto held = find();
  CHECK(find() == held);
  ++weights.identity;
  CHECK(find() != held);
  --weights.identity, ++weights.version;
  CHECK(find() != held);
  const std::weak_ptr<const Prepared> watcher = held;
  held.reset();
  CHECK(watcher.expired());
}

TEST(ShortRunsAreTriedSharedAndAloneWithTheSameScores) {
  const Model model;
  const std::vector<int64_t> ids(300, 7);
  const std::vector<float> expected = model.Serve(ids);
  CHECK(expected.back() == 7 * kDepth * (kColumns - 1));
  const auto is_shared = [&] {
    AbsentThreads threads;
    CHECK(model.Serve(ids, 1, threads) == expected);
    return threads.requested > 0;
  };
  CHECK(is_shared());
  for (int runs = 0; is_shared(); ++runs) CHECK(runs < 1024);
}

}  // namespace
}  // namespace pengdnn::testing
