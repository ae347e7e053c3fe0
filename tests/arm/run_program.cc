// Runs a compiled program on arrays between guard pages. emulator.py is the other end.
//
// Standard input holds 64-bit words and counted byte strings: the thread count, whether arrays
// touch the guard page after them or the one before, the candidate programs, and the requests.
// Standard output gets the chosen program's target, and then each request's outputs.
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <iostream>
#include <string>
#include <vector>

#include "hosts/pool.h"
#include "runtime/run.h"

namespace pengdnn {
namespace {

constexpr char kPoison = 0x7f;  // As a float or an integer, far from any expected value.

int64_t ReadWord() {
  int64_t word;
  std::cin.read(reinterpret_cast<char*>(&word), sizeof word);
  return word;
}

std::string ReadBytes() {
  std::string bytes(ReadWord(), 0);
  std::cin.read(bytes.data(), bytes.size());
  return bytes;
}

void WriteWord(int64_t word) { std::cout.write(reinterpret_cast<char*>(&word), sizeof word); }

void WriteBytes(std::string_view bytes) {
  WriteWord(bytes.size());
  std::cout << bytes;
}

// Memory with an inaccessible page on both sides of each allocation.
class GuardedArena {
 public:
  explicit GuardedArena(bool flush_with_end) : flush_with_end_(flush_with_end) {}

  char* Copy(const std::string& bytes) {
    const size_t page = sysconf(_SC_PAGESIZE), inside = (bytes.size() + page - 1) / page * page;
    char* first = pages_.emplace_back(inside + 2 * page).data() + page;
    for (char* guard : {first - page, first + inside}) {
      if (mprotect(guard, page, PROT_NONE) != 0) throw std::runtime_error("no guard page");
    }
    char* start = flush_with_end_ ? first + inside - bytes.size() : first;
    std::memcpy(start, bytes.data(), bytes.size());
    return start;
  }

 private:
  const bool flush_with_end_;
  std::vector<Pages> pages_;
};

void ServeRequest(const Program& program, bool flush_with_end) {
  GuardedArena arena(flush_with_end);
  Run run(program, Pool::Shared());
  for (size_t i = 0; i < program.arguments.size(); ++i) {
    const auto dtype = static_cast<DType>(ReadWord());
    std::vector<int64_t> dims(ReadWord());
    for (int64_t& dim : dims) dim = ReadWord();
    run.Bind(i, {arena.Copy(ReadBytes()), dtype, dims.size(), dims.data(), nullptr});
  }
  std::vector<Pages> prepared;
  for (size_t i = 0; i < program.preparations.size(); ++i) prepared.push_back(run.Prepare(i));
  run.Plan();

  std::vector<std::string_view> results;
  for (size_t i = 0; i < program.outputs.size(); ++i) {
    size_t bytes = ItemSize(program.outputs[i].dtype);
    for (const Size dim : program.outputs[i].dims) bytes *= run.Value(dim);
    char* data = arena.Copy(std::string(bytes, kPoison));
    run.SetOutput(i, data);
    results.emplace_back(data, bytes);
  }
  run.Execute();

  WriteWord(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    WriteWord(static_cast<int64_t>(program.outputs[i].dtype));
    WriteWord(program.outputs[i].dims.size());
    for (const Size dim : program.outputs[i].dims) WriteWord(run.Value(dim));
    WriteBytes(results[i]);
  }
}

void Serve() {
  Pool::Shared().Resize(ReadWord());
  const bool flush_with_end = ReadWord();
  std::vector<std::string> candidates(ReadWord());
  for (std::string& candidate : candidates) candidate = ReadBytes();
  const Program program({candidates.begin(), candidates.end()});
  WriteBytes(program.target);
  for (int64_t left = ReadWord(); left > 0; --left) ServeRequest(program, flush_with_end);
}

}  // namespace
}  // namespace pengdnn

int main() {
  std::cin.exceptions(std::ios::failbit);
  try {
    pengdnn::Serve();
  } catch (const std::exception& error) {
    std::cerr << error.what();
    return 1;
  }
}
