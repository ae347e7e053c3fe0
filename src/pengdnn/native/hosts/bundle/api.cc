// The C functions over bundles.
#include <cstdio>
#include <new>

#include "hosts/bundle/files.h"
#include "hosts/pool.h"
#pragma GCC visibility push(default)
#include "hosts/bundle/pengdnn_bundle.h"
#pragma GCC visibility pop

using namespace pengdnn;

struct pengdnn_bundle {
  std::unique_ptr<const bundle::Model> model;
  std::vector<pengdnn_port> inputs, outputs;
  pengdnn_signature signature;
};

struct pengdnn_reply {
  struct Output {
    int64_t dims[bundle::kMostAxes], count;
    std::unique_ptr<char[]> data;
    size_t capacity = 0;
    std::vector<pengdnn_string> strings;
    std::string text;
  };

  std::vector<Array> inputs;
  std::vector<std::vector<std::string_view>> views;
  std::vector<Output> outputs;
  std::vector<pengdnn_array> arrays;
};

namespace {

thread_local char last_error[1024];

pengdnn_bundle_status Fail(pengdnn_bundle_status status, const char* reason) {
  std::snprintf(last_error, sizeof last_error, "%s", reason);
  return status;
}

template <class Action>
pengdnn_bundle_status Attempt(Action action) noexcept {
  try {
    action();
    return PENGDNN_BUNDLE_OK;
  } catch (const Refused& error) {
    return Fail(PENGDNN_BUNDLE_REFUSED, error.what());
  } catch (const std::logic_error& error) {
    return Fail(PENGDNN_BUNDLE_BAD_REQUEST, error.what());
  } catch (const std::bad_alloc&) {
    return Fail(PENGDNN_BUNDLE_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return Fail(PENGDNN_BUNDLE_FAILED, error.what());
  }
}

std::vector<pengdnn_port> Described(const std::vector<bundle::Index::Port>& ports) {
  std::vector<pengdnn_port> described;
  for (const auto& [name, dtype, dims] : ports) {
    described.push_back({name.c_str(), pengdnn_element(dtype), int(dims.size()), dims.data()});
  }
  return described;
}

Array Taken(const bundle::Index::Port& port, const pengdnn_array& given,
            std::vector<std::string_view>& views) {
  const auto reject = [&](const char* fault) { throw BadArgument("input '" + port.name + fault); };
  if (given.rank < 0 || given.rank > int{bundle::kMostAxes} || (given.rank && !given.dims)) {
    reject("' has no valid shape");
  }
  Array array{given.data, DType(given.type), size_t(given.rank), given.dims, nullptr};
  if (given.data && array.dtype != DType::kString) return array;
  const int64_t count = bundle::CheckInput(port, array);
  if (count && !given.data) reject("' has no data");
  const auto* const strings = static_cast<const pengdnn_string*>(given.data);
  views.resize(count);
  for (int64_t i = 0; i < count; ++i) {
    if (strings[i].size && !strings[i].bytes) reject("' has a string without bytes");
    views[i] = {strings[i].size ? strings[i].bytes : "", strings[i].size};
  }
  array.data = views.data();
  return array;
}

// The run wrote handles, whose strings end with it.
const pengdnn_string* KeptStrings(pengdnn_reply::Output& output) {
  const List<const String> handles{reinterpret_cast<String*>(output.data.get()), output.count};
  output.text.clear();
  output.strings.clear();
  for (const String handle : handles) output.text += *handle;
  const char* at = output.text.data();
  for (const String handle : handles) {
    output.strings.push_back({std::exchange(at, at + handle->size()), handle->size()});
  }
  return output.strings.data();
}

void Answer(const bundle::Model& model, const pengdnn_array* inputs, pengdnn_reply& reply) {
  const bundle::Index& index = model.index();
  reply.inputs.resize(index.inputs.size());
  reply.views.resize(index.inputs.size());
  reply.outputs.resize(index.outputs.size());
  reply.arrays.resize(index.outputs.size());
  for (size_t i = 0; i < index.inputs.size(); ++i) {
    reply.inputs[i] = Taken(index.inputs[i], inputs[i], reply.views[i]);
  }
  bundle::Request request(model, reply.inputs.data());
  const auto allocate = [&](size_t i) -> void* {
    auto& output = reply.outputs[i];
    const int rank = request.ShapeOf(i, output.dims);
    output.count = 1;
    for (int axis = 0; axis < rank; ++axis) {
      if (__builtin_mul_overflow(output.count, output.dims[axis], &output.count)) {
        throw std::bad_alloc();
      }
    }
    size_t bytes;
    if (__builtin_mul_overflow(output.count, ItemSize(index.outputs[i].dtype), &bytes)) {
      throw std::bad_alloc();
    }
    if (bytes > output.capacity) output.data.reset(new char[bytes]), output.capacity = bytes;
    reply.arrays[i] = {pengdnn_element(index.outputs[i].dtype), rank, output.dims,
                       output.data.get()};
    return output.data.get();
  };
  request.SetEarlyOutputs(allocate);
  request.run().Execute(std::cref(allocate));
  for (size_t i = 0; i < index.outputs.size(); ++i) {
    if (index.outputs[i].dtype == DType::kString) {
      reply.arrays[i].data = KeptStrings(reply.outputs[i]);
    }
  }
}

}  // namespace

const char* pengdnn_bundle_error() { return last_error; }

pengdnn_bundle_status pengdnn_bundle_open(const char* folder, int checks_all,
                                          pengdnn_bundle** opened) {
  return Attempt([&] {
    if (!folder || !opened) throw BadArgument("an argument is NULL");
    *opened = nullptr;
    auto fresh = std::make_unique<pengdnn_bundle>();
    auto& [model, inputs, outputs, signature] = *fresh;
    model = bundle::Open(folder, checks_all);
    inputs = Described(model->index().inputs);
    outputs = Described(model->index().outputs);
    signature = {inputs.data(), outputs.data(), int(inputs.size()), int(outputs.size()),
                 model->index().is_batchable};
    *opened = fresh.release();
  });
}

const pengdnn_signature* pengdnn_bundle_signature(const pengdnn_bundle* opened) {
  return opened ? &opened->signature : nullptr;
}

pengdnn_bundle_status pengdnn_bundle_run(const pengdnn_bundle* opened, const pengdnn_array* inputs,
                                         pengdnn_reply* reply, const pengdnn_array** outputs) {
  return Attempt([&] {
    if (!opened || !reply || !outputs || (!inputs && !opened->inputs.empty())) {
      throw BadArgument("an argument is NULL");
    }
    *outputs = nullptr;
    Answer(*opened->model, inputs, *reply);
    *outputs = reply->arrays.data();
  });
}

void pengdnn_bundle_close(pengdnn_bundle* opened) { delete opened; }

void pengdnn_bundle_set_threads(int count) { Pool::Shared().Resize(std::clamp(count, 1, 4096)); }

pengdnn_reply* pengdnn_reply_create() { return new (std::nothrow) pengdnn_reply; }

void pengdnn_reply_destroy(pengdnn_reply* reply) { delete reply; }
