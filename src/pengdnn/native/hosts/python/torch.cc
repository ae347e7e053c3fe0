// Programs on PyTorch's tensors and threads. Nothing is compiled against PyTorch: tensors come
// through DLPack's C exchange API, and threads through two functions of its stable C interface.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <unordered_map>
#include <utility>

#include "hosts/python/module.h"
#include "runtime/huge_pages.h"

namespace nb = nanobind;

namespace pengdnn {
namespace {

using Tensor = nb::dlpack::dltensor;

constexpr int kMostAxes = 64;  // PyTorch's own limit.

uint64_t completed_packs = 0;  // Guarded by the GIL.

// DLPackExchangeAPI of major version 1, as far as we use it.
struct ExchangeApi {
  uint32_t major, minor;
  const void *older, *allocate, *to_managed, *from_managed;
  int (*borrow)(void* object, Tensor* out);
};

DType TypeOf(const Tensor& tensor) {
  using Code = nb::dlpack::dtype_code;
  constexpr std::tuple<Code, int, DType> kTypes[] = {
      {Code::Float, 32, DType::kF32},   {Code::Int, 64, DType::kI64},
      {Code::Int, 32, DType::kI32},     {Code::Bool, 8, DType::kBool},
      {Code::Bfloat, 16, DType::kBF16}, {Code::Float, 16, DType::kF16},
      {Code::Int, 8, DType::kI8},       {Code::UInt, 8, DType::kU8}};
  for (const auto& [code, bits, dtype] : kTypes) {
    if (static_cast<Code>(tensor.dtype.code) == code && tensor.dtype.bits == bits) return dtype;
  }
  return DType::kAny;
}

const char* BytesOf(const Tensor& tensor) {
  return static_cast<const char*>(tensor.data) + tensor.byte_offset;
}

size_t DenseBytes(const Tensor& tensor) {
  size_t bytes = tensor.dtype.bits / 8;
  for (int axis = 0; axis < tensor.ndim; ++axis) bytes *= tensor.shape[axis];
  return bytes;
}

bool IsRowMajor(const Tensor& tensor) {
  int64_t dense = 1;
  for (int axis = tensor.ndim; axis-- > 0; dense *= tensor.shape[axis]) {
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != dense) return false;
  }
  return true;
}

class Torch final : public Threads {
 public:
  Torch(nb::capsule exchange_api, uintptr_t parallel_for, uintptr_t get_num_threads)
      : api_(static_cast<const ExchangeApi*>(exchange_api.data())),
        parallel_for_(reinterpret_cast<decltype(parallel_for_)>(parallel_for)),
        get_num_threads_(reinterpret_cast<decltype(get_num_threads_)>(get_num_threads)) {
    const std::string_view name = exchange_api.name() ? exchange_api.name() : "";
    if (name != "dlpack_exchange_api" || api_->major != 1 || !api_->borrow) {
      throw Refused("it has another DLPack exchange API than version 1");
    }
    uint32_t count = 0;
    if (get_num_threads_(&count) != 0 || count == 0) {
      throw Refused("its torch_get_num_threads gives no count");
    }
  }

  int Count() const override {
    uint32_t count = 1;
    get_num_threads_(&count);
    return count;
  }

  // ATen opens its OpenMP region on the whole team, whatever the range. Nor can we narrow it:
  // libgomp ends the threads that a smaller team leaves out, and starts new ones for the next op.
  Style style() const override { return Style::kWholeTeam; }

  void ForkAndJoin(int count, void (*work)(void*, int), void* context) override {
    auto each = [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) work(context, i);
    };
    const auto call = [](int64_t begin, int64_t end, void* it) {
      (*static_cast<decltype(each)*>(it))(begin, end);
    };
    if (parallel_for_(0, count, 1, call, &each) != 0) throw Refused("torch_parallel_for failed");
  }

  // Its pointers are valid for as long as the object is left alone.
  Tensor Borrow(nb::handle object) const {
    Tensor tensor;
    if (api_->borrow(object.ptr(), &tensor) != 0) throw nb::python_error();
    return tensor;
  }

  // Equal for tensors of equal types, devices and shapes that are alike in being row-major.
  nb::bytes Describe(nb::list tensors) const {
    std::vector<int32_t> words;
    words.reserve(8 * tensors.size());
    for (const nb::handle object : tensors) {
      const Tensor tensor = Borrow(object);
      words.push_back(tensor.dtype.code << 24 | tensor.dtype.bits << 16 | tensor.ndim << 8 |
                      tensor.device.device_type << 1 | IsRowMajor(tensor));
      for (int axis = 0; axis < tensor.ndim; ++axis) {
        words.push_back(tensor.shape[axis]);
        words.push_back(tensor.shape[axis] >> 32);
      }
    }
    return nb::bytes(words.data(), words.size() * sizeof words[0]);
  }

 private:
  const ExchangeApi* api_;
  int32_t (*parallel_for_)(int64_t begin, int64_t end, int64_t grain,
                           void (*work)(int64_t, int64_t, void*), void* context);
  int32_t (*get_num_threads_)(uint32_t* count);
};

// A hash of the state of some weights.
class Fingerprint {
 public:
  void AddIdentity(nb::handle tensor) { Mix(reinterpret_cast<uintptr_t>(tensor.ptr())); }

  void AddVersion(nb::handle tensor) {
    static PyObject* const kVersion = PyUnicode_InternFromString("_version");
    Mix(nb::cast<int64_t>(nb::getattr(tensor, kVersion)));
  }

  // Of a dense tensor. The version misses writes through `.data`, and a batch norm's to its
  // statistics. Those rewrite whole tensors, so a few samples show them.
  void AddContents(const Tensor& tensor) {
    Mix(reinterpret_cast<uintptr_t>(BytesOf(tensor)));
    const size_t bytes = DenseBytes(tensor), length = std::min(bytes, sizeof(Sample));
    for (size_t i = 0; i < kSamples; ++i) {
      Sample sample = {};
      std::memcpy(sample, BytesOf(tensor) + (bytes - length) * i / (kSamples - 1), length);
      for (const uint64_t word : sample) Mix(word);
    }
  }

  uint64_t hash() const { return hash_; }

 private:
  using Sample = uint64_t[4];
  static constexpr size_t kSamples = 4;

  void Mix(uint64_t word) { hash_ = ((hash_ << 23 | hash_ >> 41) ^ word) * 0x9e3779b97f4a7c15; }

  uint64_t hash_ = 1;
};

// Some weights between two writes. It holds what was prepared from them, so that this goes when
// bridges/torch/run/states.py retires it, and not only with the programs.
struct WeightState {
  void Retire() { held.clear(), is_current = false; }

  FrozenWeights weights;
  std::set<std::shared_ptr<const Prepared>> held;
  bool is_current = true;
};

// What a program has used for a preparation, and how to tell quickly that it still may.
struct Use {
  WeightState& state() const { return *nb::inst_ptr<WeightState>(object); }

  uint64_t AliasVersions() const {
    Fingerprint versions;
    for (const nb::handle alias : aliases) versions.AddVersion(alias);
    return versions.hash();
  }

  nb::object object;
  nb::tuple aliases;  // Count the writes that other weights make to the sources' memory.
  uint64_t alias_versions = AliasVersions();
  std::weak_ptr<const Prepared> prepared = {};
};

// Takes its weights on every call, as Dynamo passes them, and packs them again when they change.
class TorchProgram {
 public:
  TorchProgram(Torch& torch, nb::bytes program, std::vector<nb::callable> allocators,
               nb::callable state_of)
      : torch_(torch),
        program_({std::string_view(program.c_str(), program.size())}),
        allocators_(std::move(allocators)),
        state_of_(std::move(state_of)),
        uses_(program_.preparations.size()) {
    if (allocators_.size() != program_.outputs.size()) throw BadArgument("too few allocators");
  }

  nb::list Call(nb::args arguments) {
    if (arguments.size() != program_.arguments.size()) throw BadArgument("wrong number of inputs");
    Run run(program_, torch_);
    std::vector<Tensor> tensors(arguments.size());
    for (size_t i = 0; i < tensors.size(); ++i) tensors[i] = Bind(run, i, arguments[i]);
    run.Plan();
    if (!std::exchange(has_run_, true)) MoveTablesToHugePages(tensors);

    std::vector<std::shared_ptr<const Prepared>> prepared(uses_.size());
    for (size_t i = 0; i < prepared.size(); ++i) {
      prepared[i] = Current(run, i, arguments, tensors);
      run.SetPrepared(i, prepared[i]->pages.On());
    }
    nb::list outputs;
    for (size_t i = 0; i < allocators_.size(); ++i) outputs.append(Output(run, i));
    ExecuteFromPython(run);
    return outputs;
  }

 private:
  // An argument that is there for its size alone is an int.
  Tensor Bind(Run& run, size_t index, nb::handle object) const {
    const auto& argument = program_.arguments[index];
    if (argument.dtype == DType::kAny) {
      const int64_t size = nb::cast<int64_t>(object);
      run.Bind(index, {nullptr, DType::kAny, 1, &size, nullptr});
      return {};
    }
    const Tensor tensor = torch_.Borrow(object);
    if (tensor.device.device_type != nb::device::cpu::value || tensor.ndim > kMostAxes) {
      throw BadArgument(argument.name + " is not a CPU tensor");
    }
    const DType dtype = TypeOf(tensor);
    int64_t byte_strides[kMostAxes];
    for (int axis = 0; axis < tensor.ndim; ++axis) {
      byte_strides[axis] = tensor.strides[axis] * (tensor.dtype.bits / 8);
    }
    run.Bind(index, {BytesOf(tensor), dtype, static_cast<size_t>(tensor.ndim), tensor.shape,
                     IsRowMajor(tensor) ? nullptr : byte_strides});
    return tensor;
  }

  void MoveTablesToHugePages(const std::vector<Tensor>& tensors) const {
    const HugePageBudget budget;
    for (size_t i = 0; i < tensors.size(); ++i) {
      const auto& argument = program_.arguments[i];
      if (argument.is_weight && argument.read_by_phases && IsRowMajor(tensors[i])) {
        budget.Move(BytesOf(tensors[i]), DenseBytes(tensors[i]));
      }
    }
  }

  std::shared_ptr<const Prepared> Current(Run& run, size_t index, const nb::args& arguments,
                                          const std::vector<Tensor>& tensors) {
    const auto& recipe = program_.preparations[index];
    Fingerprint contents;
    for (const size_t source : recipe.sources) contents.AddContents(tensors[source]);
    Fingerprint own = contents;
    for (const size_t source : recipe.sources) {
      own.AddIdentity(arguments[source]);
      own.AddVersion(arguments[source]);
    }
    auto& uses = uses_[index];
    if (const auto known = uses.find(own.hash()); known != uses.end()) {
      const Use use = known->second;  // A copy, as reading a version may let another thread in.
      const bool is_unchanged = use.alias_versions == use.AliasVersions();
      if (is_unchanged && use.state().is_current) return use.prepared.lock();
    }

    nb::list sources;
    for (const size_t source : recipe.sources) sources.append(arguments[source]);
    const nb::object found = state_of_(sources, contents.hash());
    Use use{found[0], nb::cast<nb::tuple>(found[1])};
    const auto prepared = FindOrPrepare(run, index, use.state().weights);
    completed_packs += use.state().held.insert(prepared).second;
    use.prepared = prepared;
    for (auto each = uses.begin(); each != uses.end();) {
      each = each->second.state().is_current ? std::next(each) : uses.erase(each);
    }
    uses.insert_or_assign(own.hash(), use);
    return prepared;
  }

  nb::object Output(Run& run, size_t index) const {
    nb::list dims;
    for (const Size dim : program_.outputs[index].dims) dims.append(run.Value(dim));
    nb::object output = allocators_[index](dims);
    run.SetOutput(index, const_cast<char*>(BytesOf(torch_.Borrow(output))));
    return output;
  }

  Torch& torch_;
  const Program program_;
  const std::vector<nb::callable> allocators_;
  const nb::callable state_of_;
  // By the sources' fingerprint, as layers or models may share a program. Guarded by the GIL.
  std::vector<std::unordered_map<uint64_t, Use>> uses_;
  bool has_run_ = false;
};

}  // namespace

void DefineTorchHost(nb::module_& module) {
  module.def("completed_packs", [] { return completed_packs; });
  nb::class_<Torch>(module, "Torch")
      .def(nb::init<nb::capsule, uintptr_t, uintptr_t>())
      .def("describe", &Torch::Describe);
  nb::class_<WeightState>(module, "WeightState")
      .def(nb::init<>())
      .def("retire", &WeightState::Retire);
  nb::class_<TorchProgram>(module, "TorchProgram")
      .def(nb::init<Torch&, nb::bytes, std::vector<nb::callable>, nb::callable>(),
           nb::keep_alive<1, 2>())
      .def("__call__", &TorchProgram::Call);
}

}  // namespace pengdnn
