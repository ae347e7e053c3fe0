// The shell of the op library. It holds the op, and loads it only into the TensorFlow that it was
// built for: TensorFlow's C++ interface changes with each release, so any other would fail on an
// obscure symbol, or crash. The shell itself calls the stable C interface alone.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <string>

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/ops.h"

asm(R"(
.pushsection .rodata
pengdnn_op_begin: .incbin "op.so"
pengdnn_op_end:
.popsection
)");
extern "C" __attribute__((visibility("hidden"))) const char pengdnn_op_begin[], pengdnn_op_end[];

namespace {

// Returns what went wrong, if anything.
std::string LoadOp() {
  if (const std::string host = TF_Version(); host != PENGDNN_TENSORFLOW) {
    return "this op library was built for TensorFlow " PENGDNN_TENSORFLOW ", but this is " + host +
           ". Run `pengdnn build-op` with TensorFlow " + host + " installed";
  }
  // It stays open, or the loader would take a later file for this one by its name.
  const int file = memfd_create("pengdnn_op.so", MFD_CLOEXEC);
  const ssize_t size = pengdnn_op_end - pengdnn_op_begin;
  if (file < 0 || write(file, pengdnn_op_begin, size) != size) return std::strerror(errno);
  const std::string path = "/proc/self/fd/" + std::to_string(file);
  return dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL) ? "" : dlerror();
}

// An initializer cannot fail. But TensorFlow fails to load a library that registers an op under
// an invalid name, and quotes that name in its error.
void Refuse(const std::string& message) {
  std::fprintf(stderr, "%s\n", message.c_str());
  TF_Status* status = TF_NewStatus();
  TF_RegisterOpDefinition(TF_NewOpDefinitionBuilder(message.c_str()), status);
  TF_DeleteStatus(status);
}

__attribute__((constructor)) void OnLoad() {
  if (const std::string problem = LoadOp(); !problem.empty()) Refuse("pengdnn: " + problem);
}

}  // namespace
