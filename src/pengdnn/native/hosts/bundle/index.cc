#include "hosts/bundle/index.h"

#include "runtime/checksum.h"
#include "runtime/reader.h"

namespace pengdnn::bundle {

void ReadFields(Reader& in, Index::File& x) { in.Read(x.name, x.bytes, x.checksum); }
void ReadFields(Reader& in, Index::Port& x) { in.Read(x.name, x.dtype, x.dims); }
void ReadFields(Reader& in, Index::Weight& x) { in.Read(x.port, x.offset, x.bytes, x.checksum); }
void ReadFields(Reader& in, Index::Source& x) { in.Read(x.kind, x.number); }

void Damaged(const std::string& what) {
  throw Refused(what + " is damaged or truncated; copy or export the bundle again");
}

Index ParseIndex(std::string_view bytes) {
  constexpr std::string_view kMagic = "PENGBNDL";
  constexpr size_t kHeaderBytes = kMagic.size() + 2 * sizeof(int64_t);
  Reader in(bytes);
  if (bytes.size() < kHeaderBytes || in.Take(kMagic.size()) != kMagic) Damaged("index.bin");
  if (const int64_t format = in.Word(); format < 1 || format > kNewestFormat) {
    throw Refused("it has format " + std::to_string(format) + ", but this pengdnn reads format " +
                  std::to_string(kNewestFormat) + " and older; upgrade pengdnn");
  }
  if (const int64_t checksum = in.Word(); checksum != Crc32(in.rest())) Damaged("index.bin");
  Index x;
  in.Read(x.manifest, x.programs, x.inputs, x.outputs, x.is_batchable, x.weights, x.weight_bytes,
          x.sources);
  return x;
}

}  // namespace pengdnn::bundle
