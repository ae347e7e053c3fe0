// What a bundle holds, as its index.bin says. bundle/index.py writes these records.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/format.h"

namespace pengdnn::bundle {

constexpr int64_t kNewestFormat = 1;

struct Index {
  struct File {
    std::string name;
    int64_t bytes, checksum;
  };
  struct Port {
    std::string name;
    DType dtype;
    std::vector<int64_t> dims;  // -1 for a size that is free.
  };
  // Strings are stored as the offset of each and of their end, and then their bytes.
  struct Weight {
    Port port;
    int64_t offset, bytes, checksum;
  };
  // Where one of the program's arguments comes from. A vocabulary's values follow its keys.
  struct Source {
    enum class Kind : int64_t { kInput, kWeight, kVocabulary } kind;
    int64_t number;
  };

  File manifest;
  std::vector<File> programs;
  std::vector<Port> inputs, outputs;
  bool is_batchable;
  std::vector<Weight> weights;
  int64_t weight_bytes;
  std::vector<Source> sources;
};

// Throws Refused.
Index ParseIndex(std::string_view bytes);
[[noreturn]] void Damaged(const std::string& what);

}  // namespace pengdnn::bundle
