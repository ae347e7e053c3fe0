// The two things that a phase can run: a task of generated code, or a function of the runtime.
//
// Functions do the work on bytes and lists, which is simpler and safer in C++. One is a struct:
//
//   struct Twice {
//     explicit Twice(Reader& constants);        // Once, as its program loads. It may be left out.
//     void operator()(Frame& frame) const;
//   };
//   const bool kRegistered = Register<Twice>("twice");
#pragma once

#include <limits>
#include <memory>

#include "runtime/heap.h"
#include "runtime/reader.h"

namespace pengdnn {

// Bad data, such as an id outside its table. The lowest (guard, position) is the one reported.
struct Fault {
  static constexpr int64_t kNone = std::numeric_limits<int64_t>::max(), kNoMemory = -1;
  int64_t guard = kNone, position = 0, value = 0, limit = 0;

  void Merge(const Fault& other) {
    if (other.guard != guard ? other.guard < guard : other.position < position) *this = other;
  }
};

// `buffers` holds the arguments, the outputs, the prepared weights and each round's shared scratch.
using Task = void (*)(void* const* buffers, const int64_t* sizes, int64_t index, void* scratch,
                      Fault* fault);

// One row of a ragged value. Generated code knows it as two int64s.
template <class T>
struct List {
  T* items;
  int64_t count;

  T* begin() const { return items; }
  T* end() const { return items + count; }
  T& operator[](int64_t i) const { return items[i]; }
};

// What one task of a call works on. A call is cut into parts, and each is a task.
struct Frame {
  struct Range {
    int64_t first, end;
  };

  // Operand i, whole and row-major. The results come first. T may span several elements.
  template <class T>
  List<T> At(size_t i) const {
    const auto& operand = call.operands[i];
    char* const base = static_cast<char*>(buffers[operand.buffer]) + operand.offset.In(sizes);
    return {reinterpret_cast<T*>(base + operand.index * operand.pitch.In(sizes)),
            operand.bytes.In(sizes) / static_cast<int64_t>(sizeof(T))};
  }

  // This task's share of so many items. It is all of them if the call is not divisible.
  Range Share(int64_t count) const {
    return parts == 1 ? Range{0, count} : Range{count * part / parts, count * (part + 1) / parts};
  }

  // The run ends after this phase, so the results may be left as they are.
  void Fail(int64_t guard, int64_t position) { fault.Merge({guard, position}); }

  const Description::Call& call;
  void* const* const buffers;
  int64_t* const sizes;
  const int64_t part, parts;
  Heap::Cursor heap;
  Fault& fault;
};

class Function {
 public:
  virtual ~Function() = default;
  // It may throw std::bad_alloc, and nothing else.
  virtual void Run(Frame& frame) const = 0;
};

using FunctionMaker = std::unique_ptr<const Function> (*)(Reader&);

// By the names that stored programs use, so a name's meaning can never change.
bool Register(const char* name, FunctionMaker maker);
std::unique_ptr<const Function> MakeFunction(const Description::Call& call);

template <class F>
bool Register(const char* name) {
  struct Made final : Function {
    explicit Made(Reader& constants) : work(Read(constants)) {}
    static F Read(Reader& constants) {
      if constexpr (std::is_empty_v<F>)
        return F();
      else
        return F(constants);
    }
    void Run(Frame& frame) const override { work(frame); }
    const F work;
  };
  return Register(name, [](Reader& constants) -> std::unique_ptr<const Function> {
    return std::make_unique<Made>(constants);
  });
}

}  // namespace pengdnn
