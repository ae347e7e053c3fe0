// The programs that were compiled into the library. clib/programs.py defines them.
#pragma once

#include <string>

#include "runtime/program.h"

namespace pengdnn::clib {

// For the target that suits this CPU best, loaded at its first use. Throws Refused.
const Program& ProgramNamed(const std::string& name, size_t form = 0);
// The address of one of clib/routines.py, or null.
const void* RoutineNamed(const std::string& name);

// As in the programs' names.
std::string NameOf(DType dtype);

}  // namespace pengdnn::clib
