// Bundles on NumPy arrays.
#define NO_IMPORT_ARRAY
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "hosts/bundle/files.h"
#include "hosts/python/module.h"
#include "hosts/python/numpy.h"

namespace nb = nanobind;

namespace pengdnn {
namespace {

// Views of a request's strings. It holds the objects, since another thread could replace them.
class Strings {
 public:
  // Null unless each item is bytes or valid text.
  const std::string_view* Of(PyArrayObject* array) {
    const npy_intp count = PyArray_SIZE(array);
    auto& views = views_.emplace_back();
    views.reserve(count + 1);
    for (PyObject* item : List<PyObject*>{static_cast<PyObject**>(PyArray_DATA(array)), count}) {
      Py_ssize_t size = 0;
      const char* bytes = nullptr;
      if (item && PyBytes_Check(item)) bytes = PyBytes_AS_STRING(item), size = Py_SIZE(item);
      if (item && PyUnicode_Check(item)) bytes = PyUnicode_AsUTF8AndSize(item, &size);
      if (!bytes) return PyErr_Clear(), nullptr;
      held_.push_back(nb::borrow(item));
      views.emplace_back(bytes, size);
    }
    return views.data();
  }

 private:
  std::vector<std::vector<std::string_view>> views_;
  std::vector<nb::object> held_;
};

// A base for the Python class, whose `_conformed` converts a request that is not arrays as the
// model takes them.
class Bundle {
 public:
  Bundle(nb::bytes folder, bool checks_all) {
    const std::string path(folder.c_str(), folder.size());
    {
      const nb::gil_scoped_release release;
      model_ = bundle::Open(path, checks_all);
    }
    Describe();
  }

  // One that has not been written. Each weight is an array of its bytes.
  Bundle(nb::bytes index, const std::vector<nb::bytes>& programs, nb::tuple weights)
      : weights_(weights) {
    std::vector<std::string_view> images;
    std::vector<const char*> data;
    for (const nb::bytes& program : programs) images.emplace_back(program.c_str(), program.size());
    for (const nb::handle weight : weights) data.push_back(PyArray_BYTES(AsArray(weight)));
    model_ = std::make_unique<bundle::Model>(bundle::ParseIndex({index.c_str(), index.size()}),
                                             images, data, nullptr);
    Describe();
  }

  const std::string& target() const { return model_->program().target; }

  // Null if the request has to be conformed first.
  nb::object Answer(PyObject* given) const {
    if (PyDict_GET_SIZE(given) != static_cast<Py_ssize_t>(inputs_.size())) return {};
    const SmallArray<Array> arrays(inputs_.size(), {});
    Strings strings;
    Py_ssize_t position = 0;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      PyObject *key, *value;
      PyDict_Next(given, &position, &key, &value);
      if (key != inputs_[i].name.ptr()) value = PyDict_GetItem(given, inputs_[i].name.ptr());
      if (!value || !PyArray_CheckExact(value)) return {};
      PyArrayObject* const array = AsArray(value);
      if (PyArray_TYPE(array) != inputs_[i].type || !PyArray_ISCARRAY_RO(array)) return {};
      const void* data = inputs_[i].type == NPY_OBJECT ? strings.Of(array) : PyArray_DATA(array);
      if (!data) return {};
      const size_t rank = PyArray_NDIM(array);
      arrays[i] = {data, model_->index().inputs[i].dtype, rank, PyArray_DIMS(array), nullptr};
    }
    bundle::Request request(*model_, arrays.data());
    nb::dict reply = nb::steal<nb::dict>(PyDict_Copy(blank_reply_.ptr()));
    std::vector<std::pair<PyArrayObject*, std::vector<String>>> texts;
    const auto allocate = [&](size_t i) -> void* {
      npy_intp dims[bundle::kMostAxes];
      const int rank = request.ShapeOf(i, dims);
      const nb::object array = nb::steal(PyArray_SimpleNew(rank, dims, outputs_[i].type));
      if (!array) throw nb::python_error();
      reply[outputs_[i].name] = array;
      if (outputs_[i].type != NPY_OBJECT) return PyArray_DATA(AsArray(array));
      return texts.emplace_back(AsArray(array), PyArray_SIZE(AsArray(array))).second.data();
    };
    request.SetEarlyOutputs(allocate);
    ExecuteFromPython(request.run(), [&](size_t i) {
      const nb::gil_scoped_acquire acquire;
      return allocate(i);
    });
    for (const auto& [array, handles] : texts) {
      auto** item = static_cast<PyObject**>(PyArray_DATA(array));
      for (const String text : handles) {
        Py_XDECREF(std::exchange(*item++, nb::bytes(text->data(), text->size()).release().ptr()));
      }
    }
    return reply;
  }

  static PyObject* Call(PyObject* self, PyObject* arguments, PyObject* keywords) noexcept {
    if (!nb::inst_ready(self)) return PyErr_Format(PyExc_TypeError, "the model is not loaded");
    const Bundle& bundle = *nb::inst_ptr<Bundle>(self);
    const Py_ssize_t count = PyTuple_GET_SIZE(arguments);
    try {
      // Of the dictionary, too, another thread could replace an array.
      const bool is_one_dict =
          count == 1 && !keywords && PyDict_Check(PyTuple_GET_ITEM(arguments, 0));
      nb::object request = is_one_dict ? nb::steal(PyDict_Copy(PyTuple_GET_ITEM(arguments, 0)))
                                       : nb::borrow(count ? nullptr : keywords);
      nb::object reply = request ? bundle.Answer(request.ptr()) : nb::object();
      if (!reply) {
        const nb::object conformed = nb::getattr(self, "_conformed");
        if (!(request = nb::steal(PyObject_Call(conformed.ptr(), arguments, keywords)))) return {};
        if (!(reply = bundle.Answer(request.ptr()))) throw BadArgument("the arrays are unusable");
      }
      return reply.release().ptr();
    } catch (nb::python_error& error) {
      error.restore();
    } catch (const BadId& error) {
      PyErr_Format(PyExc_IndexError, "%s", error.what());
    } catch (const std::bad_alloc&) {
      PyErr_NoMemory();
    } catch (const std::exception& error) {
      PyErr_Format(PyExc_ValueError, "%s", error.what());
    }
    return nullptr;
  }

 private:
  struct Port {
    nb::object name;
    int type;
  };

  void Describe() {
    const auto described = [](const bundle::Index::Port& port) {
      PyObject* name = nb::str(port.name.data(), port.name.size()).release().ptr();
      PyUnicode_InternInPlace(&name);
      return Port{nb::steal(name), NumPyType(port.dtype)};
    };
    for (const auto& port : model_->index().inputs) inputs_.push_back(described(port));
    for (const auto& port : model_->index().outputs) outputs_.push_back(described(port));
    for (const Port& port : outputs_) blank_reply_[port.name] = nb::none();
  }

  nb::object weights_;
  std::unique_ptr<const bundle::Model> model_;
  std::vector<Port> inputs_, outputs_;
  nb::dict blank_reply_;  // It keeps the outputs in order, whenever each is allocated.
};

PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(Bundle::Call)}, {0, nullptr}};

}  // namespace

void DefineBundles(nb::module_& module) {
  nb::class_<Bundle>(module, "Bundle", nb::type_slots(slots))
      .def(nb::init<nb::bytes, bool>())
      .def(nb::init<nb::bytes, const std::vector<nb::bytes>&, nb::tuple>())
      .def_prop_ro("target", &Bundle::target);
}

}  // namespace pengdnn
