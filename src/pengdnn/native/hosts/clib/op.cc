#include "hosts/clib/op.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace pengdnn::clib {
namespace {

// Two cache lines, as some CPUs fetch them in pairs.
constexpr int64_t kAlignment = 128;
// A convolution's groups and a product's rows can each add an axis.
constexpr int kMostGridAxes = kMostAxes + 2;

int64_t MatricesOf(const Tensor& tensor) {
  return std::accumulate(tensor.dims.begin(), tensor.dims.end() - 2, int64_t{1}, Times);
}

Steps StepsFor(const Work& work, int64_t rows, int64_t columns, Resources& resources) {
  std::vector<Matrix> blocks;
  for (const Tensor& tensor : work.tensors) blocks.push_back(Matrix::Of(tensor, rows, columns));
  Steps steps(resources);
  work.write(steps, blocks);
  return steps;
}

int64_t PartOf(int64_t size, int64_t parts, int64_t step) {
  return std::min(size, RoundUp(CeilDiv(size, parts), step));
}

// Equal parts of about `most`, so that none is a sliver.
int64_t AtMost(int64_t most, int64_t size, int64_t step) {
  return PartOf(size, CeilDiv(size, std::max<int64_t>(most / step, 1) * step), step);
}

// The rows and columns of one thread's part of a matrix.
std::pair<int64_t, int64_t> ShareOf(const Work& work, int workers) {
  const Tensor& out = work.tensors[0];
  const int64_t matrices = MatricesOf(out);
  const int64_t parts =
      matrices >= 8 * workers ? 1 : workers / std::gcd<int64_t>(workers, matrices);
  std::tuple<double, int64_t, int64_t> best(std::numeric_limits<double>::max(), 0, 0);
  for (int64_t row_parts = 1; row_parts <= parts; ++row_parts) {
    const int64_t rows = PartOf(out.dim(-2), row_parts, work.grain.row_step);
    const int64_t columns = PartOf(out.dim(-1), parts / row_parts, work.grain.column_step);
    // Each part reads its operands anew, at about the cost of a few more rows and columns.
    best = std::min(best, {(rows + 4.0) * (columns + 16.0), rows, columns});
  }
  return {std::get<1>(best), std::get<2>(best)};
}

}  // namespace

struct Op::Call {
  const Op& op;
  const void* const* inputs;
  void* out;
  uintptr_t scratch;
};

Op::Op(const std::vector<Tensor>& signature, const std::vector<Work>& works, int threads) {
  Require(threads >= 1, "threads must be at least 1");
  for (size_t i = 1; i < signature.size(); ++i) input_is_empty_.push_back(signature[i].IsEmpty());

  double cycles = 0;
  std::vector<std::pair<const Work*, bool>> trials;
  for (const Work& work : works) {
    const Tensor& out = work.tensors[0];
    if (out.IsEmpty()) continue;
    Resources unused;
    const Steps whole = StepsFor(work, out.dim(-2), out.dim(-1), unused);
    cycles += static_cast<double>(whole.cycles) * MatricesOf(out);
    trials.emplace_back(&work, whole.list.size() > 1);
  }
  workers_ = static_cast<int>(std::clamp<double>(cycles / Sharing().cycles_per_thread, 1, threads));
  int64_t most_blocks = 1;
  for (const auto& [work, has_several_steps] : trials) {
    AddGrid(*work, has_several_steps);
    most_blocks = std::max(most_blocks, grids_.back().blocks);
  }
  workers_ = static_cast<int>(std::min<int64_t>(workers_, most_blocks));
  for (int room = 0; room < kRooms; ++room) {
    room_starts_[room + 1] = room_starts_[room] + RoundUp(resources_.room_bytes[room], kAlignment);
  }
}

void Op::AddGrid(const Work& work, bool has_several_steps) {
  const Tensor& out = work.tensors[0];
  const Grain& grain = work.grain;
  auto [rows, columns] = ShareOf(work, workers_);
  if (has_several_steps) {
    const int64_t wanted = std::max(grain.elements / columns, grain.least_rows);
    rows = AtMost(std::min(wanted, grain.most_rows), rows, grain.row_step);
    columns =
        AtMost(std::min(grain.elements / rows, grain.most_columns), columns, grain.column_step);
  }
  const int64_t blocks = CeilDiv(out.dim(-2), rows) * CeilDiv(out.dim(-1), columns);
  Grid& grid = grids_.emplace_back(Grid{out.dims, rows, columns, blocks * MatricesOf(out), {}});
  const int64_t heights[] = {rows, out.dim(-2) % rows}, widths[] = {columns, out.dim(-1) % columns};
  for (const int i : {0, 1}) {
    for (const int j : {0, 1}) {
      if (heights[i] == 0 || widths[j] == 0) continue;
      grid.steps[i][j] = StepsFor(work, heights[i], widths[j], resources_).list;
    }
  }
}

size_t Op::ScratchBytes() const {
  return room_starts_[kRooms] ? workers_ * room_starts_[kRooms] + kAlignment : 0;
}

void Op::Run(const void* const* inputs, void* out, void* scratch,
             const pengdnn_threads* threads) const {
  if (grids_.empty()) return;
  Require(inputs, "inputs is NULL");
  for (size_t i = 0; i < input_is_empty_.size(); ++i) {
    Require(inputs[i] || input_is_empty_[i], "an input is NULL");
  }
  Require(out, "out is NULL");
  Require(scratch || room_starts_[kRooms] == 0, "scratch is NULL");
  Require(!threads || threads->run, "threads->run is NULL");

  const uintptr_t start = reinterpret_cast<uintptr_t>(scratch);
  Call call{*this, inputs, out, start + -start % kAlignment};
  const auto work = [](void* job, int worker) {
    const Call& call = *static_cast<const Call*>(job);
    call.op.RunShare(call, worker);
  };
  if (threads && workers_ > 1) return threads->run(threads->context, workers_, work, &call);
  for (int worker = 0; worker < workers_; ++worker) work(&call, worker);
}

// A worker has the same blocks in every run, so its part of the weights may stay in its cache.
void Op::RunShare(const Call& call, int worker) const {
  const FlushDenormals flush;
  const uintptr_t scratch = call.scratch + worker * room_starts_[kRooms];
  int64_t index[kMostGridAxes];
  const auto address = [&](const Place& place) {
    uintptr_t at = place.bytes;
    for (size_t axis = 0; axis < place.bytes_per_index.size(); ++axis) {
      at += index[axis] * place.bytes_per_index[axis];
    }
    const auto [kind, number] = place.buffer;
    if (kind == Buffer::kInput) at += reinterpret_cast<uintptr_t>(call.inputs[number]);
    if (kind == Buffer::kOutput) at += reinterpret_cast<uintptr_t>(call.out);
    if (kind == Buffer::kConstants) at += reinterpret_cast<uintptr_t>(resources_.constants.data());
    if (kind == Buffer::kRoom) at += scratch + room_starts_[number];
    return reinterpret_cast<void*>(at);
  };

  for (const Grid& grid : grids_) {
    const int column_axis = grid.dims.size() - 1, row_axis = column_axis - 1;
    const auto step_along = [&](int axis) {
      return axis == column_axis ? grid.block_columns : axis == row_axis ? grid.block_rows : 1;
    };
    int64_t first = 0, last = grid.blocks;
    if (workers_ > 1) {
      first = CeilDiv(grid.blocks * worker, workers_);
      last = CeilDiv(grid.blocks * (worker + 1), workers_);
    }
    std::fill_n(index, grid.dims.size(), 0);
    for (int64_t axis = column_axis, rest = first; rest > 0 && axis >= 0; --axis) {
      const int64_t count = CeilDiv(grid.dims[axis], step_along(axis));
      index[axis] = rest % count * step_along(axis);
      rest /= count;
    }

    for (int64_t block = first; block < last; ++block) {
      const auto is_short = [&](int a) { return index[a] + step_along(a) > grid.dims[a]; };
      const bool has_new_rows = block == first || index[column_axis] == 0;
      for (const Step& step : grid.steps[is_short(row_axis)][is_short(column_axis)]) {
        if (step.depends_on_rows_alone && !has_new_rows) continue;
        void* places[Step::kMostPlaces];
        std::transform(step.places.begin(), step.places.end(), places, address);
        void* workspace = reinterpret_cast<void*>(scratch + room_starts_[kWorkspace]);
        Fault fault;
        for (int64_t task = 0; task < step.count; ++task) {
          step.task(places, step.sizes.data(), task, workspace, &fault);
        }
      }
      for (int axis = column_axis; axis >= 0; --axis) {
        if ((index[axis] += step_along(axis)) < grid.dims[axis]) break;
        index[axis] = 0;
      }
    }
  }
}

}  // namespace pengdnn::clib
