#include "runtime/run.h"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace pengdnn {
namespace {

using std::to_string;

constexpr int64_t kUnbound = -1;
// It starts a site whose fault is no bad id, but a request that the host must run.
constexpr char kMisfitMark = '!';

thread_local Scratch::Kept shared_scratch;

const bool kVerbose = [] {
  const char* setting = std::getenv("PENGDNN_VERBOSE");
  return setting && *setting && std::string(setting) != "0";
}();

template <class Describe>
std::string ShapeText(size_t rank, Describe describe) {
  std::string text = "[";
  for (size_t axis = 0; axis < rank; ++axis) text += (axis ? ", " : "") + describe(axis);
  return text + "]";
}

}  // namespace

int64_t ItemSize(DType dtype) {
  constexpr int64_t kByType[] = {1, 4, 4, 8, 1, 2, 2, 1, 1};
  return kByType[static_cast<size_t>(dtype)];
}

Run::Run(const Program& program, Threads& threads)
    : program_(program),
      threads_(threads),
      sizes_(program.size_count, kUnbound, &arena_),
      buffers_(program.arguments.size() + program.outputs.size() + program.preparations.size() + 1,
               &arena_) {
  sizes_[0] = 1;  // Until the run is shared, so that the shortest runs are planned only once.
}

void Run::Bind(size_t argument, const Array& array) {
  const auto& expected = program_.arguments[argument];
  if (expected.dtype != DType::kAny && array.dtype != expected.dtype) {
    throw BadArgument(expected.name + " has another type than the program was compiled for");
  }
  if (array.rank != expected.dims.size()) RejectShape(argument, array);
  bool empty = false;
  for (size_t axis = 0; axis < array.rank; ++axis) {
    const Size dim = expected.dims[axis];
    if (Value(dim) == kUnbound) sizes_[dim.slot()] = array.dims[axis];
    if (Value(dim) != array.dims[axis]) RejectShape(argument, array);
    empty |= array.dims[axis] == 0;
  }
  buffers_[argument] = const_cast<void*>(array.data);
  if (!array.byte_strides && expected.strides.empty()) return;

  int64_t dense = 1;
  for (size_t axis = array.rank; axis-- > 0; dense *= array.dims[axis]) {
    const int64_t stride =
        array.byte_strides ? array.byte_strides[axis] / ItemSize(array.dtype) : dense;
    const Size wanted = expected.strides.empty() ? Size{dense} : expected.strides[axis];
    if (!wanted.is_constant()) {
      sizes_[wanted.slot()] = stride;
    } else if (stride != wanted.word && array.dims[axis] > 1 && !empty) {
      throw BadArgument(expected.name + " has other strides than the program was compiled for");
    }
  }
}

void Run::RejectShape(size_t argument, const Array& array) const {
  const auto& expected = program_.arguments[argument];
  const auto actual_dim = [&](size_t axis) { return to_string(array.dims[axis]); };
  const auto expected_dim = [&](size_t axis) {
    const int64_t dim = Value(expected.dims[axis]);
    return dim == kUnbound ? "?" : to_string(dim);
  };
  throw BadArgument(expected.name + " has shape " + ShapeText(array.rank, actual_dim) + ", but " +
                    ShapeText(expected.dims.size(), expected_dim) + " is needed");
}

void Run::Plan() {
  program_.Plan(sizes_.data());
  for (const auto& check : program_.checks) {
    const int64_t actual = Value(check.actual), expected = Value(check.expected);
    if (actual != expected && !(check.may_be_one && actual == 1)) {
      throw BadArgument(check.message + ": " + to_string(actual) + " and " + to_string(expected));
    }
  }
}

int64_t Run::Work() const {
  int64_t work = 0;
  for (const auto& phase : program_.phases) work += Value(phase.tasks) ? Value(phase.work) : 0;
  return work;
}

Pages Run::Prepare(size_t preparation) {
  const auto& recipe = program_.preparations[preparation];
  Pages pages(recipe.bytes);
  SetPrepared(preparation, pages);
  Raise(RunInline(
      {program_.TaskAt(recipe.entry), buffers_.data(), sizes_.data(), 1, recipe.scratch_bytes}));
  if (kVerbose) std::fprintf(stderr, "pengdnn: prepared %ld bytes of weights\n", recipe.bytes);
  return pages;
}

void Run::SetPrepared(size_t preparation, const Pages& pages) {
  buffers_[program_.arguments.size() + program_.outputs.size() + preparation] = pages.data();
}

void Run::SetOutput(size_t output, void* data) {
  buffers_[program_.arguments.size() + output] = data;
}

void Run::Execute() {
  using Clock = std::chrono::steady_clock;
  const auto start = kVerbose ? Clock::now() : Clock::time_point();
  const int64_t at_hand = threads_.Count();
  if (at_hand == 1) {
    RunPhases();
  } else {
    program_.trials().Run(Work(), [&](bool is_shared) {
      if (is_shared) {
        sizes_[0] = at_hand;
        program_.Plan(sizes_.data());
      }
      RunPhases();
    });
  }
  if (kVerbose) {
    const std::chrono::duration<double, std::micro> elapsed = Clock::now() - start;
    std::fprintf(stderr, "pengdnn: ran a program for %s in %.1f us, with %ld threads at hand\n",
                 program_.target.c_str(), elapsed.count(), at_hand);
  }
}

void Run::RunPhases() {
  const Scratch shared(shared_scratch, Value(program_.shared_bytes));
  buffers_.back() = shared.data();
  for (size_t i = 0; i < program_.phases.size(); ++i) {
    const auto& phase = program_.phases[i];
    const Tasks tasks{program_.TaskAt(phase.entry), buffers_.data(), sizes_.data(),
                      Value(phase.tasks), Value(program_.scratch_bytes)};
    if (tasks.count == 0) continue;
    Raise(sizes_[0] == 1 ? RunInline(tasks)
                         : RunPhase(tasks, Value(phase.work), program_.CostOf(i), threads_));
  }
}

void Run::Raise(const Fault& fault) const {
  if (fault.site == Fault::kNone) return;
  const std::string& site = program_.sites[fault.site];
  if (!site.empty() && site.front() == kMisfitMark) throw BadArgument(site.substr(1));
  throw BadId(site + ": indices[" + to_string(fault.position) + "] = " + to_string(fault.value) +
              " is not in [0, " + to_string(fault.limit) + ")");
}

}  // namespace pengdnn
