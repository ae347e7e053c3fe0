// One call of a program: bind the arguments, plan, give it outputs and prepared weights, execute.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stdexcept>

#include "runtime/driver.h"
#include "runtime/program.h"

namespace pengdnn {

// An argument's type or shape is not what the program takes.
struct BadArgument : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// Where a request's data is at fault. A host turns each of these errors into one of its own.
struct Culprit {
  int64_t argument;  // Negative if the data comes from several.
  int64_t position;
};

struct BadId : std::out_of_range, Culprit {
  BadId(const std::string& message, Culprit at) : out_of_range(message), Culprit(at) {}
};

struct Malformed : std::domain_error, Culprit {
  Malformed(const std::string& message, Culprit at) : domain_error(message), Culprit(at) {}
};

struct Hazardous : Malformed {
  using Malformed::Malformed;
};

struct Array {
  const void* data;
  DType dtype;
  size_t rank;
  const int64_t* dims;
  const int64_t* byte_strides;  // Null for a row-major array.
};

class Run {
 public:
  // Takes an output's number, once its sizes are known, and gives its memory.
  using Allocate = std::function<void*(size_t)>;

  Run(const Program& program, Threads& threads);
  // Another run on arguments of the same sizes. `scratch` has ScratchBytes() of the host's own.
  Run(const Run& planned, Threads& threads, char* scratch);

  const Program& program() const { return program_; }
  void Bind(size_t argument, const Array& array);
  // After every Bind. Checks the sizes against each other, and derives the outputs'.
  void Plan();
  int64_t Value(Size size) const { return size.In(sizes_.data()); }
  // The compiler's guess at the run's cycles.
  int64_t Work() const;
  // For up to so many threads, if the program has no later rounds.
  int64_t ScratchBytes(int threads) const;

  // Runs a preparation, whose sources must be bound. Hosts do so through runtime/weights.h.
  Pages Prepare(size_t preparation);
  void SetPrepared(size_t preparation, const Pages& pages);
  // By its position in a Task's `buffers`.
  void SetBuffer(size_t buffer, const void* data) { buffers_[buffer] = const_cast<void*>(data); }
  void SetOutput(size_t output, void* data);
  // It asks for the outputs of later rounds. The others must have been set.
  void Execute(const Allocate& allocate = {});
  // Runs a plain list of phases on this thread, with a host's own table of buffers and its scratch.
  // It leaves the run as it is, so many threads may replay one.
  void Replay(void** buffers, char* scratch) const;

 private:
  [[noreturn]] void RejectShape(size_t argument, const Array& array) const;
  void Check(const std::vector<Description::Check>& checks) const;
  void CheckOffsets(const Description::Ragged& ragged) const;
  void RunRound(size_t round, const Allocate& allocate);
  void RunPhase(size_t phase, char* scratch);
  void Raise(const Fault& fault) const;

  const Program& program_;
  Threads& threads_;
  char* const given_scratch_ = nullptr;
  SmallArray<int64_t> sizes_;
  SmallArray<void*> buffers_;
  std::optional<Heap> heap_;  // It holds the strings of the outputs too.
};

int64_t ItemSize(DType dtype);

}  // namespace pengdnn
