// Maps a program's image as code. Programs with the same image share it.
#pragma once

#include <memory>
#include <string_view>

namespace pengdnn {

// A model's repeated blocks then warm the CPU's caches and predictors for each other. The code is
// unmapped with its last holder.
std::shared_ptr<const char> MapCode(std::string_view image);

}  // namespace pengdnn
