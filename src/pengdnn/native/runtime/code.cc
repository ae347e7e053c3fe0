#include "runtime/code.h"

#include <map>
#include <mutex>

#include "runtime/memory.h"

namespace pengdnn {
namespace {

// Recursive, since a shared_ptr that cannot be allocated calls its deleter at once.
std::recursive_mutex mutex;
// The keys are the mapped bytes. Never destroyed, as a program may be while the process exits.
auto& known = *new std::map<std::string_view, std::weak_ptr<const char>>;

}  // namespace

std::shared_ptr<const char> MapCode(std::string_view image) {
  const std::lock_guard lock(mutex);
  if (const auto entry = known.find(image); entry != known.end()) {
    if (auto code = entry->second.lock()) return code;
    known.erase(entry);  // Its pages are about to go.
  }
  const auto pages = std::make_shared<Pages>(Pages::Executable(image));
  const std::string_view mapped(pages->data(), image.size());
  const std::shared_ptr<const char> code(mapped.data(), [pages, mapped](const char*) {
    const std::lock_guard again(mutex);
    const auto entry = known.find(mapped);
    if (entry != known.end() && entry->second.expired()) known.erase(entry);
    *pages = Pages();
  });
  known[mapped] = code;
  return code;
}

}  // namespace pengdnn
