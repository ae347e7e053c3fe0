// Remembers which program served an operator's call, so that the next call like it runs no Python.
//
// "Like it" is only a guess, which leaves out most sizes so that a new batch is no miss. The
// program checks its own arguments, and whatever it refuses goes the long way, through Python.
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "hosts/python/module.h"

namespace nb = nanobind;

namespace pengdnn {
namespace {

// Of the options, and of each array's type, layout, row length and sizes of 0 and 1.
std::optional<uint64_t> Likeness(nb::handle options, const nb::tuple& arrays) {
  uint64_t hash = PyObject_Hash(options.ptr());
  if (hash == uint64_t(-1)) {
    PyErr_Clear();
    return {};
  }
  for (const nb::handle each : arrays) {
    uint64_t traits = 0;
    if (!each.is_none()) {
      if (!PyArray_CheckExact(each.ptr())) return {};
      auto* array = reinterpret_cast<PyArrayObject*>(each.ptr());
      const int rank = PyArray_NDIM(array);
      const bool is_dense = PyArray_IS_C_CONTIGUOUS(array);
      traits =
          (rank > 1 ? PyArray_DIM(array, rank - 1) << 10 : 0) + 2 * PyArray_TYPE(array) + is_dense;
      for (int axis = 0; axis < rank; ++axis) {
        const bool is_unit = !is_dense && PyArray_STRIDE(array, axis) == PyArray_ITEMSIZE(array);
        traits = traits * 7 + 1 + std::min<npy_intp>(PyArray_DIM(array, axis), 2) + 3 * is_unit;
      }
    }
    hash = (hash ^ hash >> 32 ^ traits) * 0x9E3779B97F4A7C15;
  }
  return hash;
}

// Options are nearly always the very same objects, which is far quicker to see.
bool AreEqual(const nb::tuple& a, const nb::tuple& b) {
  if (a.size() != b.size()) return false;
  for (size_t i = 0; i < a.size(); ++i) {
    const nb::handle x = PyTuple_GET_ITEM(a.ptr(), i), y = PyTuple_GET_ITEM(b.ptr(), i);
    if (!x.is(y) && !x.equal(y)) return false;
  }
  return true;
}

class Shortcuts {
 public:
  explicit Shortcuts(nb::object long_way) : long_way_(std::move(long_way)) {}

  nb::object Run(const nb::tuple& options, const nb::tuple& arrays, nb::handle out) const {
    const auto likeness = Likeness(options, arrays);
    if (const auto found = likeness ? entries_.find(*likeness) : entries_.end();
        found != entries_.end()) {
      const Entry entry = found->second;  // A copy, since the run may release the GIL.
      if (AreEqual(entry.options, options)) {
        std::vector<PyObject*> inputs(arrays.size());
        PyObject** items = PySequence_Fast_ITEMS(arrays.ptr());
        inputs.erase(std::remove_copy(items, items + inputs.size(), inputs.begin(), Py_None),
                     inputs.end());
        try {
          return CallExecutable(entry.executable, inputs, out, entry.in_place);
        } catch (const std::logic_error&) {
          // A bad argument or id. The long way either succeeds or says so in the user's terms.
        }
      }
    }
    return long_way_(options, arrays, out);
  }

  void Remember(nb::tuple options, const nb::tuple& arrays, nb::object executable, bool in_place) {
    if (const auto likeness = Likeness(options, arrays)) {
      if (entries_.size() >= kMostEntries) std::exchange(entries_, {});
      entries_[*likeness] = {options, executable, in_place};
    }
  }

 private:
  struct Entry {
    nb::tuple options;
    nb::object executable;
    bool in_place;
  };
  static constexpr size_t kMostEntries = 1024;

  nb::object long_way_;
  std::unordered_map<uint64_t, Entry> entries_;
};

}  // namespace

void DefineShortcuts(nb::module_& module) {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  nb::class_<Shortcuts>(module, "Shortcuts")
      .def(nb::init<nb::object>())
      .def("run", &Shortcuts::Run, nb::arg(), nb::arg(), nb::arg().none())
      .def("remember", &Shortcuts::Remember);
}

}  // namespace pengdnn
