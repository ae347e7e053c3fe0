// The C functions that take any operation. Those that create one are in files by their kind.
#include "hosts/clib/api.h"

#include <cstdio>
#include <new>

#include "hosts/clib/catalogue.h"

namespace clib = pengdnn::clib;

namespace {

thread_local char last_error[256];

pengdnn_status Fail(pengdnn_status status, const char* reason) {
  std::snprintf(last_error, sizeof last_error, "%s", reason);
  return status;
}

template <class Action>
pengdnn_status Attempt(Action action) noexcept {
  try {
    action();
    return PENGDNN_OK;
  } catch (const pengdnn::BadArgument& error) {
    return Fail(PENGDNN_INVALID, error.what());
  } catch (const pengdnn::Refused& error) {
    return Fail(PENGDNN_UNSUPPORTED, error.what());
  } catch (const std::bad_alloc&) {
    return Fail(PENGDNN_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return Fail(PENGDNN_FAILED, error.what());
  } catch (...) {
    return Fail(PENGDNN_FAILED, "the caller's threads threw an exception");
  }
}

const clib::Packing& PackingOf(const pengdnn_op* op) {
  clib::Require(op, "op is NULL");
  clib::Require(op->packing.has_value(), "the operation takes no packed weights");
  return *op->packing;
}

}  // namespace

pengdnn_status clib::Create(pengdnn_op** op, const std::function<Op()>& plan) {
  return Attempt([&] {
    Require(op, "op is NULL");
    *op = nullptr;
    *op = new pengdnn_op{plan()};
  });
}

int pengdnn_api_version() { return PENGDNN_API_VERSION; }

const char* pengdnn_target() {
  const char* name = nullptr;
  Attempt([&] { name = clib::ProgramNamed("routines").target.c_str(); });
  return name;
}

const char* pengdnn_last_error() { return last_error; }

size_t pengdnn_scratch_bytes(const pengdnn_op* op) { return op ? op->ScratchBytes() : 0; }

pengdnn_status pengdnn_get_packing(const pengdnn_op* op, pengdnn_packing* packing) {
  return Attempt([&] {
    const clib::Packing& ours = PackingOf(op);
    clib::Require(packing, "packing is NULL");
    *packing = {static_cast<size_t>(ours.bytes), ours.panel_columns, ours.depth_group};
  });
}

pengdnn_status pengdnn_pack(const pengdnn_op* op, const void* weights, void* packed) {
  return Attempt([&] {
    const clib::Op packer = PackingOf(op).Packer(1);
    clib::Require((weights && packed) || op->packing->bytes == 0, "weights or packed is NULL");
    packer.Run(&weights, packed, std::vector<char>(packer.ScratchBytes()).data(), nullptr);
  });
}

pengdnn_status pengdnn_create_packer(const pengdnn_op* of, int threads, pengdnn_op** op) {
  return clib::Create(op, [&] { return PackingOf(of).Packer(threads); });
}

pengdnn_status pengdnn_run(const pengdnn_op* op, const void* const* inputs, void* out,
                           void* scratch, const pengdnn_threads* threads) {
  return Attempt([&] {
    clib::Require(op, "op is NULL");
    op->Run(inputs, out, scratch, threads);
  });
}

void pengdnn_destroy(pengdnn_op* op) { delete op; }
