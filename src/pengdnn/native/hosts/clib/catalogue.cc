#include "hosts/clib/catalogue.h"

#include <map>
#include <mutex>

// clib/build.py writes this table, which ends with a null name.
extern "C" const struct StoredProgram {
  const char *name, *start, *end;
} stored_programs[];

namespace pengdnn::clib {

const Program& ProgramNamed(const std::string& name, size_t form) {
  const std::string key = name + "#" + std::to_string(form);
  // Never destroyed, as other threads may be running operations while the process exits.
  static auto& loaded = *new std::map<std::string, Program>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (const auto found = loaded.find(key); found != loaded.end()) return found->second;

  std::vector<std::string_view> targets;
  for (const StoredProgram* stored = stored_programs; stored->name; ++stored) {
    if (stored->name == key) targets.emplace_back(stored->start, stored->end - stored->start);
  }
  if (targets.empty()) throw Refused("the library has no kernel for " + name);
  try {
    return loaded.try_emplace(key, targets).first->second;
  } catch (const Refused&) {
    throw Refused("the library has no target that this CPU runs; build it with another --target");
  }
}

const void* RoutineNamed(const std::string& name) {
  const Program& program = ProgramNamed("routines");
  for (const auto& routine : program.routines) {
    if (routine.name == name) return reinterpret_cast<const void*>(program.TaskAt(routine.entry));
  }
  return nullptr;
}

std::string NameOf(DType dtype) {
  constexpr const char* kByType[] = {"any", "f32", "i32", "i64", "bool", "bf16", "f16", "i8", "u8"};
  return kByType[static_cast<size_t>(dtype)];
}

}  // namespace pengdnn::clib
