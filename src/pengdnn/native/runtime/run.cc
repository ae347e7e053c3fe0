#include "runtime/run.h"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace pengdnn {
namespace {

using std::to_string;

constexpr int64_t kUnbound = -1;
// Two cache lines, as some CPUs fetch them in pairs.
constexpr int64_t kScratchAlignment = 128;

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

int64_t Aligned(int64_t bytes) { return bytes + (-bytes & (kScratchAlignment - 1)); }

char* Aligned(char* at) { return at + -reinterpret_cast<uintptr_t>(at) % kScratchAlignment; }

size_t FirstSharedBuffer(const Program& program) {
  return program.arguments.size() + program.outputs.size() + program.preparations.size();
}

struct Calling {
  const std::vector<Program::Bound>& calls;
  const int64_t parts;
  void* const* const buffers;
  Heap* const heap;
};

// The task of a phase of calls. In place of the buffers, it takes a Calling.
void CallFunction(void* const* context, const int64_t* sizes, int64_t index, void*, Fault* fault) {
  const auto& [calls, most_parts, buffers, heap] = *reinterpret_cast<const Calling*>(context);
  const int64_t part = most_parts == 1 ? 0 : index % most_parts;
  const auto& [call, function] = calls[most_parts == 1 ? index : index / most_parts];
  const int64_t parts = call.is_divisible ? most_parts : 1;
  if (part >= parts) return;
  Frame frame{call, buffers, const_cast<int64_t*>(sizes), part, parts, Heap::Cursor(*heap), *fault};
  try {
    function->Run(frame);
  } catch (const std::bad_alloc&) {
    frame.Fail(Fault::kNoMemory, 0);
  }
}

}  // namespace

int64_t ItemSize(DType dtype) {
  constexpr int64_t kByType[] = {1, 4, 4, 8, 1, 2, 2, 1, 1, sizeof(String), 1, 1};
  return kByType[static_cast<size_t>(dtype)];
}

Run::Run(const Program& program, Threads& threads)
    : program_(program),
      threads_(threads),
      sizes_(program.size_count, kUnbound),
      buffers_(FirstSharedBuffer(program) + 1 + program.later_rounds.size(), nullptr) {
  sizes_[0] = 1;  // Until the run is shared, so that the shortest runs are planned only once.
}

Run::Run(const Run& planned, Threads& threads, char* scratch)
    : program_(planned.program_),
      threads_(threads),
      given_scratch_(Aligned(scratch)),
      sizes_(planned.sizes_),
      buffers_(planned.buffers_) {}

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
  SetBuffer(argument, array.data);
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
  for (const auto& round : program_.later_rounds) {
    for (const int64_t slot : round.late_slots) sizes_[slot] = 0;
  }
  program_.Plan(sizes_.data());
  Check(program_.checks);
  for (const auto& ragged : program_.ragged) CheckOffsets(ragged);
}

void Run::Check(const std::vector<Description::Check>& checks) const {
  for (const auto& check : checks) {
    const int64_t actual = Value(check.actual), expected = Value(check.expected);
    if (actual != expected && !(check.may_be_one && actual == 1)) {
      throw BadArgument(check.message + ": " + to_string(actual) + " and " + to_string(expected));
    }
  }
}

// So that no kernel has to.
void Run::CheckOffsets(const Description::Ragged& ragged) const {
  if (ragged.offsets >= static_cast<int64_t>(program_.arguments.size())) return;  // An output.
  const auto& offsets = program_.arguments[ragged.offsets];
  const int64_t count = Value(offsets.dims[0]);
  const int64_t values = Value(program_.arguments[ragged.values].dims[0]);
  const auto at = [&, data = buffers_[ragged.offsets]](int64_t i) {
    return offsets.dtype == DType::kI32 ? static_cast<int32_t*>(data)[i]
                                        : static_cast<int64_t*>(data)[i];
  };
  int64_t i = 0;
  while (i < count && (i ? at(i - 1) <= at(i) && at(i) <= values : at(0) == 0)) ++i;
  if (i == count && count > 0 && at(--i) == values) return;
  throw Malformed(offsets.name + " must rise from 0 to " + to_string(values) +
                      ", unlike its entry " + to_string(i),
                  {ragged.offsets, i});
}

int64_t Run::ScratchBytes(int threads) const {
  const auto bytes = [&](int count) {
    const SmallArray<int64_t> sizes = sizes_;
    sizes[0] = count;
    program_.Plan(sizes.data());
    return Aligned(program_.shared_bytes.In(sizes.data())) +
           count * Aligned(program_.scratch_bytes.In(sizes.data()));
  };
  const int64_t most = std::max(bytes(1), bytes(threads));
  return most ? most + kScratchAlignment : 0;
}

int64_t Run::Work() const {
  int64_t work = 0;
  for (const auto& phase : program_.phases) work += Value(phase.tasks) ? Value(phase.work) : 0;
  for (const auto& loop : program_.loops) {
    for (int64_t i = loop.first_phase; i < loop.end_phase; ++i) {
      const auto& phase = program_.phases[i];
      work += Value(phase.tasks) ? Value(phase.work) * (Value(loop.count) - 1) : 0;
    }
  }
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

void Run::Execute(const Allocate& allocate) {
  using Clock = std::chrono::steady_clock;
  const auto start = kVerbose ? Clock::now() : Clock::time_point();
  const int64_t at_hand = threads_.Count();
  if (at_hand == 1) {
    RunRound(0, allocate);
  } else {
    program_.trials().Run(Work(), [&](bool is_shared) {
      if (is_shared) {
        sizes_[0] = at_hand;
        program_.Plan(sizes_.data());
      }
      RunRound(0, allocate);
    });
  }
  if (kVerbose) {
    const std::chrono::duration<double, std::micro> elapsed = Clock::now() - start;
    std::fprintf(stderr, "pengdnn: ran a program for %s in %.1f us, with %ld threads at hand\n",
                 program_.target.c_str(), elapsed.count(), at_hand);
  }
}

void Run::Replay(void** buffers, char* scratch) const {
  const FlushDenormals flush;
  buffers[FirstSharedBuffer(program_)] = scratch = Aligned(scratch);
  scratch += Aligned(Value(program_.shared_bytes));
  Fault fault;
  for (const auto& phase : program_.phases) {
    for (int64_t i = 0; i < Value(phase.tasks); ++i) {
      program_.TaskAt(phase.entry)(buffers, sizes_.data(), i, scratch, &fault);
    }
    if (fault.guard != Fault::kNone) Raise(fault);
  }
}

// Each round calls the next, so that its shared scratch lasts to the end of the run.
void Run::RunRound(size_t round, const Allocate& allocate) {
  const auto& later = program_.later_rounds;
  if (round > 0) {
    program_.Plan(sizes_.data());
    Check(later[round - 1].checks);
    for (size_t i = 0; i < program_.outputs.size(); ++i) {
      if (program_.outputs[i].round == static_cast<int64_t>(round)) SetOutput(i, allocate(i));
    }
  }
  const int64_t bytes = Value(round ? later[round - 1].shared_bytes : program_.shared_bytes);
  std::optional<Scratch> loan;
  buffers_[FirstSharedBuffer(program_) + round] =
      given_scratch_ ? given_scratch_ : loan.emplace(shared_scratch, bytes).data();
  char* const scratch = given_scratch_ ? given_scratch_ + Aligned(bytes) : nullptr;

  const int64_t end = round < later.size() ? later[round].first_phase : program_.phases.size();
  int64_t phase = round ? later[round - 1].first_phase : 0;
  for (const auto& loop : program_.loops) {
    if (loop.first_phase < phase || loop.first_phase >= end) continue;
    while (phase < loop.first_phase) RunPhase(phase++, scratch);
    for (int64_t& step = sizes_[loop.step_slot] = 0; step < Value(loop.count); ++step) {
      for (int64_t i = loop.first_phase; i < loop.end_phase; ++i) RunPhase(i, scratch);
    }
    phase = loop.end_phase;
  }
  while (phase < end) RunPhase(phase++, scratch);
  if (round < later.size()) RunRound(round + 1, allocate);
}

void Run::RunPhase(size_t number, char* scratch) {
  const auto& phase = program_.phases[number];
  const int64_t count = Value(phase.tasks);
  if (count == 0) return;
  const auto& calls = program_.CallsOf(number);
  const bool is_code = calls.empty();
  if (!is_code && !heap_) heap_.emplace();
  const Calling calling{calls, is_code ? 1 : count / static_cast<int64_t>(calls.size()),
                        buffers_.data(), is_code ? nullptr : &*heap_};
  const Tasks tasks{is_code ? program_.TaskAt(phase.entry) : CallFunction,
                    is_code ? buffers_.data() : reinterpret_cast<void* const*>(&calling),
                    sizes_.data(),
                    count,
                    Aligned(Value(program_.scratch_bytes)),
                    scratch};
  Raise(sizes_[0] == 1 ? RunInline(tasks)
                       : pengdnn::RunPhase(tasks, Value(phase.work), program_.CostOf(number),
                                           threads_, program_.sharing));
}

void Run::Raise(const Fault& fault) const {
  if (fault.guard == Fault::kNone) return;
  if (fault.guard == Fault::kNoMemory) throw std::bad_alloc();
  const auto& [label, kind, argument] = program_.guards[fault.guard];
  const std::string position = to_string(fault.position);
  if (kind == FaultKind::kMisfit) throw BadArgument(label);
  const Culprit culprit{argument, fault.position};
  if (kind == FaultKind::kHazardous) throw Hazardous(label + ", in row " + position, culprit);
  if (kind != FaultKind::kBadId) throw Malformed(label + ", in row " + position, culprit);
  throw BadId(label + ": indices[" + position + "] = " + to_string(fault.value) +
                  " is not in [0, " + to_string(fault.limit) + ")",
              culprit);
}

}  // namespace pengdnn
