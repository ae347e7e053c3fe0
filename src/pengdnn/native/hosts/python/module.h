// What the parts of the Python module share.
#pragma once

#include <nanobind/nanobind.h>

#include "runtime/weights.h"

namespace pengdnn {

// In estimated cycles. A shorter run ends before another Python thread could have woken.
constexpr int64_t kWorthReleasingGil = 30000;

inline uint64_t completed_runs = 0;  // Guarded by the GIL.

inline void ExecuteFromPython(Run& run, const Run::Allocate& allocate = {}) {
  if (run.Work() < kWorthReleasingGil) {
    run.Execute(allocate);
  } else {
    const nanobind::gil_scoped_release release;
    run.Execute(allocate);
  }
  ++completed_runs;
}

// With `in_place`, `out` may be one of the inputs.
nanobind::object CallExecutable(nanobind::handle executable, const std::vector<PyObject*>& inputs,
                                nanobind::handle out, bool in_place);

void DefineShortcuts(nanobind::module_& module);
void DefineBundles(nanobind::module_& module);
void DefineTorchHost(nanobind::module_& module);

}  // namespace pengdnn
