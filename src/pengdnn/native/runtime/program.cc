#include "runtime/program.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <tuple>

namespace pengdnn {
namespace {

constexpr std::string_view kMagic("PENGDNN\0", 8);
constexpr int64_t kFormatVersion = 1;

[[noreturn]] void Damaged() {
  throw Refused("the compiled program is damaged; optimize the model again");
}

// zlib's checksum. A serving host links no zlib that we could call.
uint32_t Crc32(std::string_view bytes) {
  std::array<uint32_t, 256> table;
  for (uint32_t i = 0; i < table.size(); ++i) {
    table[i] = i;
    for (int bit = 0; bit < 8; ++bit) table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0xedb88320 : 0);
  }
  uint32_t crc = ~0u;
  for (const unsigned char byte : bytes) crc = crc >> 8 ^ table[(crc ^ byte) & 0xff];
  return ~crc;
}

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }

  std::string_view Take(uint64_t count) {
    if (count > rest_.size()) Damaged();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  int64_t Word() {
    int64_t word;
    std::memcpy(&word, Take(sizeof word).data(), sizeof word);
    return word;
  }

  template <class... Fields>
  void Read(Fields&... fields) {
    (Field(fields), ...);
  }

 private:
  void Field(int64_t& x) { x = Word(); }
  void Field(bool& x) { x = Word(); }
  void Field(DType& x) { x = static_cast<DType>(Word()); }
  void Field(Size& x) { x.word = Word(); }
  void Field(std::string& x) { x = Take(Word()); }
  void Field(Description::Argument& x) {
    Read(x.name, x.dtype, x.read_by_phases, x.dims, x.strides);
  }
  void Field(Description::Output& x) { Read(x.dtype, x.dims); }
  void Field(Description::Check& x) { Read(x.message, x.actual, x.expected, x.may_be_one); }
  void Field(Description::Preparation& x) {
    Read(x.key, x.sources, x.bytes, x.scratch_bytes, x.entry);
  }
  void Field(Description::Phase& x) { Read(x.entry, x.tasks, x.work); }
  template <class T>
  void Field(std::vector<T>& items) {
    for (int64_t count = Word(); count > 0; --count) Field(items.emplace_back());
  }

  std::string_view rest_;
};

struct Parsed {
  Description description;
  std::string_view image;
};

Parsed Parse(std::string_view bytes) {
  Reader in(bytes);
  if (in.Take(kMagic.size()) != kMagic) Damaged();
  if (const int64_t version = in.Word(); version != kFormatVersion) {
    throw Refused("the compiled program has format " + std::to_string(version) +
                  ", but this pengdnn reads format " + std::to_string(kFormatVersion) +
                  "; upgrade pengdnn");
  }
  if (const int64_t checksum = in.Word(); checksum != Crc32(in.rest())) Damaged();
  Description d;
  in.Read(d.target, d.features, d.tuned_for, d.vector_bits, d.size_count, d.plan_entry,
          d.shared_bytes, d.scratch_bytes, d.arguments, d.outputs, d.checks, d.preparations,
          d.phases, d.sites);
  return {std::move(d), in.rest()};
}

// A tuning for this very CPU, then the widest vectors, then the most features, then anything over
// another CPU's tuning.
auto Merit(const Description& d, const Cpu& cpu) {
  return std::tuple(d.tuned_for != 0 && d.tuned_for == cpu.model, d.vector_bits, d.features.size(),
                    d.tuned_for == 0);
}

std::string Join(const std::vector<std::string>& words) {
  std::string text;
  for (const auto& word : words) text += (text.empty() ? "" : ", ") + word;
  return text.empty() ? "none" : text;
}

}  // namespace

Program::Program(const std::vector<std::string_view>& candidates, const Cpu& cpu) {
  std::optional<Parsed> best;
  std::vector<std::string> offered;
  for (const std::string_view bytes : candidates) {
    Parsed parsed = Parse(bytes);
    const Description& d = parsed.description;
    offered.push_back(d.target + " (needs " + Join(d.features) + ")");
    const bool runs = std::all_of(d.features.begin(), d.features.end(),
                                  [&](const std::string& feature) { return cpu.Has(feature); });
    if (runs && (!best || Merit(d, cpu) > Merit(best->description, cpu))) best = std::move(parsed);
  }
  if (!best) {
    throw Refused("the program was compiled for " + Join(offered) +
                  ", but this CPU's features are: " + Join(cpu.features) +
                  ". Optimize the model again with a --target for this CPU");
  }
  static_cast<Description&>(*this) = std::move(best->description);
  code_ = Pages::Executable(best->image);
  costs_ = std::make_unique<CostEstimate[]>(phases.size());
}

void Program::Plan(int64_t* sizes) const {
  reinterpret_cast<void (*)(int64_t*)>(code_.data() + plan_entry)(sizes);
}

}  // namespace pengdnn
