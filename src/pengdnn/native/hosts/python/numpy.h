// NumPy's own C API is used, because a call has 2 microseconds in all.
#pragma once

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL pengdnn_numpy
#include <nanobind/nanobind.h>
#include <numpy/arrayobject.h>

#include <algorithm>
#include <vector>

#include "runtime/format.h"

namespace pengdnn {

// bfloat16's number is known once ml_dtypes has registered it.
inline std::vector<std::pair<DType, int>> numpy_types = {
    {DType::kF32, NPY_FLOAT32}, {DType::kI32, NPY_INT32},   {DType::kI64, NPY_INT64},
    {DType::kBool, NPY_BOOL},   {DType::kF16, NPY_FLOAT16}, {DType::kI8, NPY_INT8},
    {DType::kU8, NPY_UINT8}};

inline int NumPyType(DType dtype) {
  const auto found = std::find_if(numpy_types.begin(), numpy_types.end(),
                                  [&](const auto& pair) { return pair.first == dtype; });
  return found == numpy_types.end() ? NPY_OBJECT : found->second;
}

inline PyArrayObject* AsArray(nanobind::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

}  // namespace pengdnn
