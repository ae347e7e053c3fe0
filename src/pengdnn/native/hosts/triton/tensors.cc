#include "hosts/triton/tensors.h"

#include <cstring>

namespace triton {
namespace {

struct Element {
  Type type;
  size_t bytes;
};

// By pengdnn_element, from 1.
constexpr Element kElements[] = {{Type::kF32, 4},  {Type::kI32, 4},  {Type::kI64, 8},
                                 {Type::kBool, 1}, {Type::kBF16, 2}, {Type::kF16, 2},
                                 {Type::kI8, 1},   {Type::kU8, 1},   {Type::kBytes, 0}};

using Length = uint32_t;  // It comes before each string's bytes.

[[noreturn]] void Reject(const pengdnn_port& port, const char* fault) {
  const std::string message = std::string("input '") + port.name + "' " + fault;
  throw TRITONSERVER_ErrorNew(Code::kInvalidArgument, message.c_str());
}

// Negative if the sizes are invalid.
int64_t Product(const int64_t* dims, size_t rank) {
  int64_t count = 1;
  for (size_t axis = 0; axis < rank; ++axis) {
    if (dims[axis] < 0 || __builtin_mul_overflow(count, dims[axis], &count)) return -1;
  }
  return count;
}

}  // namespace

Shape ShapeOf(Request* request, const char* name) {
  Input* input;
  Shape shape;
  Require(TRITONBACKEND_RequestInput(request, name, &input));
  Require(TRITONBACKEND_InputProperties(input, {}, {}, &shape.dims, &shape.rank, {}, {}));
  return shape;
}

pengdnn_array Joined::Of(const pengdnn_port& port, Request* const* requests, size_t count) {
  const auto [wanted, item_bytes] = kElements[port.type - 1];
  std::vector<std::pair<size_t, int64_t>> ends;  // Of each request's strings: where, and how many.
  bytes_.clear();
  for (size_t i = 0; i < count; ++i) {
    Input* input;
    Type type;
    Shape shape;
    uint32_t pieces;
    Require(TRITONBACKEND_RequestInput(requests[i], port.name, &input));
    Require(TRITONBACKEND_InputProperties(input, {}, &type, &shape.dims, &shape.rank, {}, &pieces));
    if (type != wanted) Reject(port, "has the wrong type");
    if (i == 0) dims_.assign(shape.dims, shape.dims + shape.rank);
    if (i > 0) dims_[0] += shape.dims[0];
    const size_t start = bytes_.size();
    for (uint32_t piece = 0; piece < pieces; ++piece) {
      const void* data;
      uint64_t size;
      Memory memory = Memory::kCpu;
      int64_t device = 0;
      Require(TRITONBACKEND_InputBuffer(input, piece, &data, &size, &memory, &device));
      if (memory != Memory::kCpu && size) Reject(port, "is not in the CPU's memory");
      bytes_.insert(bytes_.end(), static_cast<const char*>(data),
                    static_cast<const char*>(data) + size);
    }
    const int64_t items = Product(shape.dims, shape.rank);
    const size_t size = bytes_.size() - start;
    if (items < 0 || (item_bytes && (size % item_bytes || size / item_bytes != size_t(items)))) {
      Reject(port, "has more or less data than its shape says");
    }
    if (!item_bytes) ends.emplace_back(bytes_.size(), items);
  }
  if (wanted == Type::kBool) {
    for (char& flag : bytes_) flag = flag != 0;
  }
  if (port.rank == 0 && dims_ == std::vector<int64_t>{1}) dims_.clear();  // Triton has no scalars.
  strings_.clear();
  size_t start = 0;
  for (const auto& [end, items] : ends) SplitStrings(port, start, end, items), start = end;
  const void* const data = item_bytes ? static_cast<void*>(bytes_.data()) : strings_.data();
  return {port.type, static_cast<int>(dims_.size()), dims_.data(), data};
}

void Joined::SplitStrings(const pengdnn_port& port, size_t at, size_t end, int64_t count) {
  for (Length length; count > 0 && end - at >= sizeof length; --count, at += length) {
    std::memcpy(&length, &bytes_[at], sizeof length);
    if (length > end - (at += sizeof length)) Reject(port, "has a string that is cut short");
    strings_.push_back({bytes_.data() + at, length});
  }
  if (count > 0 || at < end) Reject(port, "has more or fewer strings than its shape says");
}

void AddOutput(Response* response, const char* name, const pengdnn_array& array, int64_t first,
               int64_t rows) {
  const auto [type, item_bytes] = kElements[array.type - 1];
  std::vector<int64_t> dims(array.dims, array.dims + array.rank);
  if (rows >= 0) dims[0] = rows, first *= Product(array.dims + 1, array.rank - 1);
  if (dims.empty()) dims = {1};
  const int64_t count = Product(dims.data(), dims.size());
  const char* data = static_cast<const char*>(array.data) + first * item_bytes;
  size_t size = count * item_bytes;
  std::string text;
  if (type == Type::kBytes) {
    for (int64_t i = first; i < first + count; ++i) {
      const pengdnn_string& string = static_cast<const pengdnn_string*>(array.data)[i];
      const Length length = string.size;
      text.append(reinterpret_cast<const char*>(&length), sizeof length)
          .append(string.bytes, length);
    }
    data = text.data(), size = text.size();
  }
  Output* output;
  void* buffer;
  Memory memory = Memory::kCpu;
  int64_t device = 0;
  Require(TRITONBACKEND_ResponseOutput(response, &output, name, type, dims.data(), dims.size()));
  Require(TRITONBACKEND_OutputBuffer(output, &buffer, size, &memory, &device));
  if (!size) return;
  if (memory != Memory::kCpu) {
    throw TRITONSERVER_ErrorNew(Code::kInvalidArgument, "outputs must be in the CPU's memory");
  }
  std::memcpy(buffer, data, size);
}

}  // namespace triton
