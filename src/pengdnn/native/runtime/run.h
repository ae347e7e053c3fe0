// One call of a program: bind the arguments, plan, give it outputs and prepared weights, execute.
#pragma once

#include <cstdint>
#include <memory_resource>
#include <stdexcept>
#include <vector>

#include "runtime/driver.h"
#include "runtime/program.h"

namespace pengdnn {

// An argument's type or shape is not what the program takes.
struct BadArgument : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

struct BadId : std::out_of_range {
  using std::out_of_range::out_of_range;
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
  Run(const Program& program, Threads& threads);

  void Bind(size_t argument, const Array& array);
  // After every Bind. Checks the sizes against each other, and derives the outputs'.
  void Plan();
  int64_t Value(Size size) const { return size.In(sizes_.data()); }
  // The compiler's guess at the run's cycles.
  int64_t Work() const;

  // Runs a preparation, whose sources must be bound. The host keeps the result for later runs.
  Pages Prepare(size_t preparation);
  void SetPrepared(size_t preparation, const Pages& pages);
  void SetOutput(size_t output, void* data);
  void Execute();

 private:
  [[noreturn]] void RejectShape(size_t argument, const Array& array) const;
  void RunPhases();
  void Raise(const Fault& fault) const;

  const Program& program_;
  Threads& threads_;
  // Most runs then make no heap allocation.
  alignas(int64_t) char room_[2048];
  std::pmr::monotonic_buffer_resource arena_{room_, sizeof room_};
  std::pmr::vector<int64_t> sizes_;
  std::pmr::vector<void*> buffers_;
};

int64_t ItemSize(DType dtype);

}  // namespace pengdnn
