// NumPy's own C API is used, because a call has 2 microseconds in all.
#pragma once

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL pengdnn_numpy
#include <nanobind/nanobind.h>
#include <numpy/arrayobject.h>

#include <utility>

#include "runtime/format.h"

namespace pengdnn {

constexpr std::pair<DType, int> kBuiltInTypes[] = {
    {DType::kF32, NPY_FLOAT32}, {DType::kI32, NPY_INT32},   {DType::kI64, NPY_INT64},
    {DType::kBool, NPY_BOOL},   {DType::kF16, NPY_FLOAT16}, {DType::kI8, NPY_INT8},
    {DType::kU8, NPY_UINT8}};

// NumPy learns of bfloat16 from ml_dtypes, which can take a second to import.
inline int BFloat16Type() {
  static int number = 0;  // Guarded by the GIL.
  if (number) return number;
  const nanobind::object type = nanobind::module_::import_("ml_dtypes").attr("bfloat16");
  return number = nanobind::cast<int>(type.attr("dtype").attr("num"));
}

inline int NumPyType(DType dtype) {
  for (const auto& [ours, number] : kBuiltInTypes) {
    if (ours == dtype) return number;
  }
  return dtype == DType::kBF16 ? BFloat16Type() : NPY_OBJECT;
}

// kAny for a type that no program takes.
inline DType DTypeOf(int type) {
  for (const auto& [ours, number] : kBuiltInTypes) {
    if (number == type) return ours;
  }
  return PyTypeNum_ISUSERDEF(type) && type == BFloat16Type() ? DType::kBF16 : DType::kAny;
}

inline PyArrayObject* AsArray(nanobind::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

}  // namespace pengdnn
