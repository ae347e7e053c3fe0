#pragma once

#include <cstdint>
#include <string_view>

namespace pengdnn {

// zlib's. A serving host links no zlib that we could call.
uint32_t Crc32(std::string_view bytes);

}  // namespace pengdnn
