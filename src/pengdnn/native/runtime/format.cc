#include "runtime/format.h"

#include "runtime/checksum.h"
#include "runtime/reader.h"

namespace pengdnn {

using D = Description;

void ReadFields(Reader& in, Sharing& x) {
  in.Read(x.least_shared_cycles, x.cycles_per_thread, x.cycles_to_wake_thread, x.never_shared_work,
          x.always_shared_work);
}
void ReadFields(Reader& in, D::Argument& x) {
  in.Read(x.name, x.dtype, x.read_by_phases, x.dims, x.strides);
  if (in.format() > 1) in.Read(x.is_weight);
}
void ReadFields(Reader& in, D::Output& x) {
  in.Read(x.dtype, x.dims);
  if (in.format() > 1) in.Read(x.name, x.round);
}
void ReadFields(Reader& in, D::Guard& x) {
  in.Read(x.label);
  if (in.format() > 1) in.Read(x.kind, x.argument);
}
void ReadFields(Reader& in, D::Ragged& x) { in.Read(x.values, x.offsets); }
void ReadFields(Reader& in, D::Check& x) { in.Read(x.message, x.actual, x.expected, x.may_be_one); }
void ReadFields(Reader& in, D::Preparation& x) {
  in.Read(x.key, x.sources, x.bytes, x.scratch_bytes, x.entry);
}
void ReadFields(Reader& in, D::Phase& x) { in.Read(x.entry, x.tasks, x.work); }
void ReadFields(Reader& in, D::Operand& x) {
  in.Read(x.buffer, x.offset, x.index, x.pitch, x.bytes);
}
void ReadFields(Reader& in, D::Call& x) {
  in.Read(x.phase, x.function, x.constants, x.is_divisible, x.operands, x.sizes);
}
void ReadFields(Reader& in, D::Round& x) {
  in.Read(x.first_phase, x.late_slots, x.checks, x.shared_bytes);
}
void ReadFields(Reader& in, D::Loop& x) {
  in.Read(x.first_phase, x.end_phase, x.count, x.step_slot);
}
void ReadFields(Reader& in, D::Routine& x) { in.Read(x.name, x.entry); }

namespace {

constexpr std::string_view kMagic("PENGDNN\0", 8);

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
  return format == 1 ? ParseFormat1(Reader(in.rest(), format)) : ParseSections(in);
}

}  // namespace pengdnn
