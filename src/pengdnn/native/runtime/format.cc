#include "runtime/format.h"

#include <array>
#include <cstring>
#include <type_traits>

namespace pengdnn {
namespace {

using D = Description;

constexpr std::string_view kMagic("PENGDNN\0", 8);
constexpr int64_t kNewestFormat = 2;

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
  Reader(std::string_view bytes, int64_t format = kNewestFormat) : rest_(bytes), format_(format) {}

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
  template <class T>
  std::enable_if_t<std::is_scalar_v<T>> Field(T& x) {
    x = static_cast<T>(Word());
  }
  template <class T>
  void Field(std::vector<T>& items) {
    for (int64_t count = Word(); count > 0; --count) Field(items.emplace_back());
  }
  void Field(Size& x) { Read(x.word); }
  void Field(std::string& x) { x = Take(Word()); }
  void Field(Sharing& x) {
    Read(x.least_shared_cycles, x.cycles_per_thread, x.cycles_to_wake_thread, x.never_shared_work,
         x.always_shared_work);
  }
  void Field(D::Argument& x) {
    Read(x.name, x.dtype, x.read_by_phases, x.dims, x.strides);
    if (format_ > 1) Read(x.is_weight);
  }
  void Field(D::Output& x) {
    Read(x.dtype, x.dims);
    if (format_ > 1) Read(x.name, x.round);
  }
  void Field(D::Guard& x) {
    Read(x.label);
    if (format_ > 1) Read(x.kind, x.argument);
  }
  void Field(D::Ragged& x) { Read(x.values, x.offsets); }
  void Field(D::Check& x) { Read(x.message, x.actual, x.expected, x.may_be_one); }
  void Field(D::Preparation& x) { Read(x.key, x.sources, x.bytes, x.scratch_bytes, x.entry); }
  void Field(D::Phase& x) { Read(x.entry, x.tasks, x.work); }
  void Field(D::Call& x) { Read(x.phase, x.function, x.constants, x.buffers, x.sizes); }
  void Field(D::Round& x) { Read(x.first_phase, x.late_slots, x.checks, x.shared_bytes); }
  void Field(D::Loop& x) { Read(x.first_phase, x.end_phase, x.count, x.step_slot); }
  void Field(D::Routine& x) { Read(x.name, x.entry); }

  std::string_view rest_;
  const int64_t format_;
};

Parsed ParseFormat1(Reader in) {
  D d;
  in.Read(d.target, d.features, d.tuned_for, d.vector_bits, d.size_count, d.plan_entry,
          d.shared_bytes, d.scratch_bytes, d.arguments, d.outputs, d.checks, d.preparations,
          d.phases, d.guards);
  return {std::move(d), in.rest()};
}

Parsed ParseSections(Reader in) {
  Parsed parsed;
  D& d = parsed.description;
  while (!in.rest().empty()) {
    const std::string_view tag = in.Take(in.Word());
    bool is_unread = in.Word();  // Only a required section has to be read.
    Reader content(in.Take(in.Word()));
    const auto section = [&](std::string_view name, auto&... fields) {
      if (name == tag) content.Read(fields...), is_unread = false;
    };
    section("target", d.target, d.features, d.tuned_for, d.vector_bits);
    section("plan", d.size_count, d.plan_entry, d.shared_bytes, d.scratch_bytes);
    section("sharing", d.sharing);
    section("arguments", d.arguments);
    section("outputs", d.outputs);
    section("ragged", d.ragged);
    section("checks", d.checks);
    section("preparations", d.preparations);
    section("phases", d.phases);
    section("calls", d.calls);
    section("later_rounds", d.later_rounds);
    section("loops", d.loops);
    section("guards", d.guards);
    section("routines", d.routines);
    if (tag == "image") {
      parsed.image = content.rest();
    } else if (is_unread) {
      throw Refused("the compiled program needs the section \"" + std::string(tag) +
                    "\", which this pengdnn does not know; upgrade pengdnn");
    }
  }
  if (parsed.image.empty() || d.target.empty()) Damaged();
  return parsed;
}

}  // namespace

Parsed Parse(std::string_view bytes) {
  Reader in(bytes);
  if (in.Take(kMagic.size()) != kMagic) Damaged();
  const int64_t format = in.Word();
  if (format < 1 || format > kNewestFormat) {
    throw Refused("the compiled program has format " + std::to_string(format) +
                  ", but this pengdnn reads format " + std::to_string(kNewestFormat) +
                  " and older; upgrade pengdnn");
  }
  if (const int64_t checksum = in.Word(); checksum != Crc32(in.rest())) Damaged();
  return format == 1 ? ParseFormat1({in.rest(), format}) : ParseSections({in.rest(), format});
}

}  // namespace pengdnn
