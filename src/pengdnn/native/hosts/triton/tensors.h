// Between Triton's tensors and the arrays of the C API. A failure is thrown as a triton::Error*.
#pragma once

#include <string>
#include <vector>

#include "hosts/bundle/pengdnn_bundle.h"
#include "hosts/triton/triton.h"

namespace triton {

inline void Require(Error* error) {
  if (error) throw error;
}

struct Shape {
  const int64_t* dims;
  uint32_t rank;
};

Shape ShapeOf(Request* request, const char* input);

// One input of one or more requests, joined along its first axis. It keeps its memory.
class Joined {
 public:
  // The requests' other sizes are the same. The array lasts until the next call.
  pengdnn_array Of(const pengdnn_port& port, Request* const* requests, size_t count);

 private:
  void SplitStrings(const pengdnn_port& port, size_t start, size_t end, int64_t count);

  std::vector<int64_t> dims_;
  std::vector<char> bytes_;
  std::vector<pengdnn_string> strings_;
};

// Adds these rows of the array to the response, or all of it if `rows` is negative.
void AddOutput(Response* response, const char* name, const pengdnn_array& array, int64_t first,
               int64_t rows);

}  // namespace triton
