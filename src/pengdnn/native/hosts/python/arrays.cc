// Programs on NumPy arrays.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <utility>

#include "hosts/pool.h"
#include "hosts/python/module.h"
#include "hosts/python/numpy.h"
#include "runtime/run.h"

namespace nb = nanobind;

namespace pengdnn {
namespace {

Array ArrayOf(nb::handle object, const std::string& name) {
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  if (PyArray_CheckExact(array) && PyArray_ISBEHAVED_RO(array)) {
    if (const DType dtype = DTypeOf(PyArray_TYPE(array)); dtype != DType::kAny) {
      return {PyArray_DATA(array), dtype, static_cast<size_t>(PyArray_NDIM(array)),
              PyArray_DIMS(array),
              PyArray_IS_C_CONTIGUOUS(array) ? nullptr : PyArray_STRIDES(array)};
    }
  }
  throw BadArgument(name + " is not an aligned NumPy array of a supported type");
}

std::pair<const char*, const char*> Extent(nb::handle object) {
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  const char* low = PyArray_BYTES(array);
  const char* high = low + PyArray_ITEMSIZE(array);
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
    if (PyArray_DIM(array, axis) == 0) return {};
    const npy_intp span = (PyArray_DIM(array, axis) - 1) * PyArray_STRIDE(array, axis);
    (span < 0 ? low : high) += span;
  }
  return {low, high};
}

// A program with its trailing arguments, the weights, fixed and prepared.
class Executable {
 public:
  Executable(nb::bytes program, nb::tuple weights)
      : program_({std::string_view(program.c_str(), program.size())}) {
    if (weights.size() > program_.arguments.size()) throw BadArgument("too many weights");
    inputs_ = program_.arguments.size() - weights.size();
    Run run(program_, Pool::Shared());
    for (size_t i = inputs_; i < program_.arguments.size(); ++i) {
      const nb::object weight = weights[i - inputs_];
      run.Bind(i, ArrayOf(weight, program_.arguments[i].name));
      if (program_.arguments[i].read_by_phases) weights_.emplace_back(i, weight);
    }
    for (size_t i = 0; i < program_.preparations.size(); ++i) {
      for (const size_t source : program_.preparations[i].sources) {
        if (source < inputs_) throw BadArgument("too few weights");
      }
      prepared_.push_back(FindOrPrepare(run, i, FrozenWeights()));
    }
  }

  // Returns the one output, or a list of several. `out` stands for the first.
  nb::object Call(PyObject* const* inputs, size_t count, nb::handle out,
                  bool in_place = false) const {
    if (count != inputs_) throw BadArgument("wrong number of inputs");
    Run run(program_, Pool::Shared());
    for (size_t i = 0; i < inputs_; ++i)
      run.Bind(i, ArrayOf(inputs[i], program_.arguments[i].name));
    for (const auto& [i, weight] : weights_)
      run.Bind(i, ArrayOf(weight, program_.arguments[i].name));
    for (size_t i = 0; i < prepared_.size(); ++i) run.SetPrepared(i, prepared_[i]->pages.On());
    run.Plan();

    const size_t outputs = program_.outputs.size();
    nb::object result = outputs > 1 ? nb::steal(PyList_New(outputs)) : nb::none();
    const auto allocate = [&](size_t i) {
      const nb::object array = Output(run, i, i == 0 ? out : nb::none());
      if (i == 0 && !out.is_none()) RejectOverlap(inputs, out, in_place);
      if (outputs == 1) result = array;
      if (outputs > 1) PyList_SetItem(result.ptr(), i, array.inc_ref().ptr());
      return PyArray_DATA(reinterpret_cast<PyArrayObject*>(array.ptr()));
    };
    for (size_t i = 0; i < outputs; ++i) {
      if (program_.outputs[i].round == 0) run.SetOutput(i, allocate(i));
    }
    ExecuteFromPython(run, [&](size_t i) {
      const nb::gil_scoped_acquire acquire;
      return allocate(i);
    });
    return result;
  }

 private:
  nb::object Output(const Run& run, size_t index, nb::handle given) const {
    const auto& output = program_.outputs[index];
    const size_t rank = output.dims.size();
    if (rank > NPY_MAXDIMS) throw BadArgument("the result has too many dimensions");
    npy_intp dims[NPY_MAXDIMS];
    for (size_t axis = 0; axis < rank; ++axis) dims[axis] = run.Value(output.dims[axis]);

    nb::object result = nb::borrow(given);
    if (given.is_none()) {
      result = nb::steal(PyArray_SimpleNew(rank, dims, NumPyType(output.dtype)));
      if (!result) throw nb::python_error();
    } else {
      const Array array = ArrayOf(given, "out");
      if (array.dtype != output.dtype || array.byte_strides || array.rank != rank ||
          !std::equal(dims, dims + rank, array.dims) ||
          !PyArray_ISWRITEABLE(reinterpret_cast<PyArrayObject*>(given.ptr()))) {
        throw BadArgument("out must be a writable, C-contiguous array like the result");
      }
    }
    return result;
  }

  void RejectOverlap(PyObject* const* inputs, nb::handle out, bool in_place) const {
    const auto [low, high] = Extent(out);
    for (size_t i = 0; i < inputs_; ++i) {
      const auto [input_low, input_high] = Extent(inputs[i]);
      if (low < input_high && input_low < high && !(in_place && inputs[i] == out.ptr())) {
        throw BadArgument("out overlaps " + program_.arguments[i].name);
      }
    }
  }

  const Program program_;
  size_t inputs_;
  std::vector<std::pair<size_t, nb::object>> weights_;
  std::vector<std::shared_ptr<const Prepared>> prepared_;
};

// A base for Python classes whose calls are too short to afford a Python frame. A call that is not
// on arrays as the program takes them goes to the subclass's `_convert_and_call`.
struct Layer {
  const Executable& executable;

  static PyObject* Call(PyObject* self, PyObject* arguments, PyObject* keywords) noexcept {
    const Py_ssize_t count = PyTuple_GET_SIZE(arguments);
    const Py_ssize_t named = keywords ? PyDict_GET_SIZE(keywords) : 0;
    PyObject* out = named ? PyDict_GetItemString(keywords, "out") : Py_None;
    if (count == 2 && !named) out = PyTuple_GET_ITEM(arguments, 1);
    if (count >= 1 && count + named <= 2 && out && nb::inst_ready(self)) {
      try {
        const Executable& executable = nb::inst_ptr<Layer>(self)->executable;
        return executable.Call(&PyTuple_GET_ITEM(arguments, 0), 1, out).release().ptr();
      } catch (const std::exception&) {
        // The other path either succeeds or raises the error in the user's terms.
      }
    }
    const nb::object other = nb::steal(PyObject_GetAttrString(self, "_convert_and_call"));
    return other ? PyObject_Call(other.ptr(), arguments, keywords) : nullptr;
  }
};

PyType_Slot layer_slots[] = {{Py_tp_call, reinterpret_cast<void*>(Layer::Call)}, {0, nullptr}};

}  // namespace

nb::object CallExecutable(nb::handle executable, const std::vector<PyObject*>& inputs,
                          nb::handle out, bool in_place) {
  return nb::cast<const Executable&>(executable).Call(inputs.data(), inputs.size(), out, in_place);
}

}  // namespace pengdnn

NB_MODULE(_runtime, module) {
  using namespace pengdnn;
  using namespace nb::literals;
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  nb::set_leak_warnings(false);  // Layers in a user's globals outlive the module.

  nb::class_<Executable>(module, "Executable")
      .def(nb::init<nb::bytes, nb::tuple>())
      .def(
          "run",
          [](const Executable& self, nb::tuple inputs, nb::handle out) {
            return self.Call(PySequence_Fast_ITEMS(inputs.ptr()), inputs.size(), out);
          },
          "inputs"_a, "out"_a.none() = nb::none());
  nb::class_<Layer>(module, "Layer", nb::type_slots(layer_slots))
      .def(nb::init<const Executable&>(), nb::keep_alive<1, 2>());
  DefineShortcuts(module);
  DefineTorchHost(module);
  DefineBundles(module);
  module.def("completed_runs", [] { return completed_runs; });
  module.def("cpu_features", [] { return Cpu::Host().features; });
  module.def("cpu_model", [] { return Cpu::Host().model; });
  module.def("counter_hertz", [] { return Counter::Host().hertz; });
  module.def("counter_ticks", [] { return Counter::Host().ticks(); });
  module.def("cycles_per_tick", [] { return Counter::Host().cycles_per_tick; });
  module.def("thread_count", [] { return Pool::Shared().Count(); });
  module.def("set_thread_count", [](int count) { Pool::Shared().Resize(count); });
}
