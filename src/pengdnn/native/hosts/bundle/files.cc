#include "hosts/bundle/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <deque>
#include <system_error>

#include "runtime/checksum.h"

namespace pengdnn::bundle {
namespace {

// About a tenth of a second.
constexpr int64_t kMostCheckedAtOnce = 256 << 20;

[[noreturn]] void CannotRead(const std::string& what) {
  throw Refused("cannot read " + what + ": " + std::generic_category().message(errno));
}

struct Descriptor {
  ~Descriptor() {
    if (number >= 0) close(number);
  }
  const int number;
};

// Shared and read-only, so that all processes use the one copy in the page cache.
class Mapping {
 public:
  Mapping(const Descriptor& folder, const std::string& name) {
    const Descriptor file{openat(folder.number, name.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    struct stat status;
    if (file.number < 0 || fstat(file.number, &status) != 0) CannotRead(name);
    if (!(size_ = status.st_size)) return;
    data_ = mmap(nullptr, size_, PROT_READ, MAP_SHARED, file.number, 0);
    if (data_ == MAP_FAILED) CannotRead(name);
    madvise(data_, size_, MADV_HUGEPAGE);
  }
  Mapping(const Mapping&) = delete;
  ~Mapping() {
    if (size_) munmap(data_, size_);
  }

  std::string_view bytes() const { return {static_cast<const char*>(data_), size_}; }

 private:
  void* data_ = nullptr;
  size_t size_ = 0;
};

std::string_view Checked(std::string_view bytes, const Index::File& file) {
  const bool is_whole = static_cast<int64_t>(bytes.size()) == file.bytes;
  if (!is_whole || Crc32(bytes) != file.checksum) Damaged(file.name);
  return bytes;
}

void CheckWeights(std::string_view bytes, const Index& index, bool checks_all) {
  if (static_cast<int64_t>(bytes.size()) != index.weight_bytes) Damaged("weights.bin");
  std::vector<Index::Weight> weights = index.weights;
  std::sort(weights.begin(), weights.end(), [](auto& a, auto& b) { return a.bytes < b.bytes; });
  int64_t read = 0;
  for (const auto& [port, offset, size, checksum] : weights) {
    // A wrong number only gives a wrong score, but a string's offset is an address.
    const bool can_wait = !checks_all && port.dtype != DType::kString;
    if ((read += size) > kMostCheckedAtOnce && can_wait) continue;
    Checked(bytes.substr(offset, size), {"'" + port.name + "' in weights.bin", size, checksum});
  }
}

}  // namespace

std::unique_ptr<const Model> Open(const std::string& path, bool checks_all) try {
  // Opened once, since a link to it may be moved to a new version meanwhile.
  const Descriptor folder{open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)};
  if (folder.number < 0) CannotRead("its folder");
  if (faccessat(folder.number, "saved_model.pb", F_OK, 0) == 0) {
    throw Refused("it is a SavedModel; make a bundle of it with `pengdnn export`");
  }
  Index index = ParseIndex(Mapping(folder, "index.bin").bytes());
  Checked(Mapping(folder, index.manifest.name).bytes(), index.manifest);
  std::deque<Mapping> files;
  std::vector<std::string_view> programs;
  for (const auto& file : index.programs) {
    programs.push_back(Checked(files.emplace_back(folder, file.name).bytes(), file));
  }
  const auto mapped = std::make_shared<Mapping>(folder, "weights.bin");
  CheckWeights(mapped->bytes(), index, checks_all);
  std::vector<const char*> weights;
  for (const auto& weight : index.weights)
    weights.push_back(mapped->bytes().data() + weight.offset);
  return std::make_unique<Model>(std::move(index), programs, weights, mapped);
} catch (const Refused& reason) {
  throw Refused("cannot load the bundle " + path + ": " + reason.what());
}

}  // namespace pengdnn::bundle
