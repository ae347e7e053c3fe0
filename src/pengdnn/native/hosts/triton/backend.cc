// Triton's backend "pengdnn". A version's folder is a bundle, and each instance is one thread.
#include <algorithm>
#include <chrono>
#include <cstring>
#include <memory>
#include <utility>

#include "hosts/triton/tensors.h"

namespace triton {
namespace {

// A larger batch runs no faster, and would keep its first request waiting for its last.
constexpr int64_t kMostJoinedRows = 512;

uint64_t Now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void Ignore(Error* error) {
  if (error) TRITONSERVER_ErrorDelete(error);
}

void Check(pengdnn_bundle_status status) {
  if (status == PENGDNN_BUNDLE_OK) return;
  const bool is_bad = status == PENGDNN_BUNDLE_BAD_REQUEST;
  throw TRITONSERVER_ErrorNew(is_bad ? Code::kInvalidArgument : Code::kInternal,
                              pengdnn_bundle_error());
}

template <class Action>
Error* Attempt(Action action) noexcept {
  try {
    action();
    return nullptr;
  } catch (Error* error) {
    return error;
  } catch (const std::exception& error) {
    return TRITONSERVER_ErrorNew(Code::kInternal, error.what());
  }
}

class Worker {
 public:
  Worker(Instance* instance, const pengdnn_bundle* bundle)
      : instance_(instance),
        bundle_(bundle),
        signature_(*pengdnn_bundle_signature(bundle)),
        joined_(signature_.input_count),
        inputs_(signature_.input_count) {}

  // Answers and releases every request.
  void Serve(Request** requests, size_t count) noexcept {
    while (count > 0) {
      size_t alike = 1;
      Ignore(Attempt([&] { alike = Joinable(requests, count); }));
      Answer(requests, alike);
      requests += alike, count -= alike;
    }
  }

 private:
  int64_t RowsOf(Request* request) const {
    return signature_.is_batchable ? ShapeOf(request, signature_.inputs[0].name).dims[0] : -1;
  }

  // How many of the first requests can run as one. The configuration is not trusted to see to it.
  size_t Joinable(Request** requests, size_t count) const {
    if (!signature_.is_batchable) return 1;
    size_t taken = 0;
    for (int64_t total = 0; count > 1 && taken < count && total < kMostJoinedRows; ++taken) {
      int64_t rows = -1;
      for (int i = 0; i < signature_.input_count; ++i) {
        const Shape a = ShapeOf(requests[0], signature_.inputs[i].name);
        const Shape b = ShapeOf(requests[taken], signature_.inputs[i].name);
        const bool fits = a.rank && a.rank == b.rank && (rows < 0 || rows == b.dims[0]) &&
                          std::equal(a.dims + 1, a.dims + a.rank, b.dims + 1);
        if (!fits) return std::max<size_t>(taken, 1);
        rows = b.dims[0];
      }
      total += rows;
    }
    return std::max<size_t>(taken, 1);
  }

  // If a batch fails, its halves are tried, until each bad request has failed alone.
  void Answer(Request** requests, size_t count) noexcept {
    const uint64_t start = Now();
    uint64_t begun = start;
    const pengdnn_array* outputs;
    Error* const failure = Attempt([&] {
      for (int i = 0; i < signature_.input_count; ++i) {
        inputs_[i] = joined_[i].Of(signature_.inputs[i], requests, count);
      }
      begun = Now();
      Check(pengdnn_bundle_run(bundle_, inputs_.data(), reply_.get(), &outputs));
    });
    if (failure && count > 1) {
      Ignore(failure);
      Answer(requests, count / 2);
      Answer(requests + count / 2, count - count / 2);
      return;
    }
    const uint64_t computed = Now();
    int64_t first = 0;
    for (size_t i = 0; i < count; ++i) {
      Response* response = nullptr;
      Error* error = TRITONBACKEND_ResponseNew(&response, requests[i]);
      const int64_t rows = count > 1 ? RowsOf(requests[i]) : -1;
      if (failure) Ignore(std::exchange(error, failure));
      if (!error) error = Attempt([&] { Fill(response, requests[i], outputs, first, rows); });
      if (response) Ignore(TRITONBACKEND_ResponseSend(response, kFinal, error));
      Ignore(TRITONBACKEND_ModelInstanceReportStatistics(instance_, requests[i], !error, start,
                                                         begun, computed, Now()));
      Ignore(error);
      Ignore(TRITONBACKEND_RequestRelease(requests[i], kReleaseAll));
      first += rows;
    }
    if (failure) return;
    const int64_t rows = signature_.is_batchable ? inputs_[0].dims[0] : 1;
    Ignore(TRITONBACKEND_ModelInstanceReportBatchStatistics(instance_, rows, start, begun, computed,
                                                            Now()));
  }

  void Fill(Response* response, Request* request, const pengdnn_array* outputs, int64_t first,
            int64_t rows) const {
    uint32_t count;
    Require(TRITONBACKEND_RequestOutputCount(request, &count));
    for (uint32_t wanted = 0; wanted < count; ++wanted) {
      const char* name;
      Require(TRITONBACKEND_RequestOutputName(request, wanted, &name));
      for (int i = 0; i < signature_.output_count; ++i) {
        if (std::strcmp(signature_.outputs[i].name, name) != 0) continue;
        AddOutput(response, name, outputs[i], first, rows);
      }
    }
  }

  Instance* const instance_;
  const pengdnn_bundle* const bundle_;
  const pengdnn_signature& signature_;
  const std::unique_ptr<pengdnn_reply, void (*)(pengdnn_reply*)> reply_{pengdnn_reply_create(),
                                                                        pengdnn_reply_destroy};
  std::vector<Joined> joined_;
  std::vector<pengdnn_array> inputs_;
};

pengdnn_bundle* BundleOf(Model* model) {
  void* state;
  Require(TRITONBACKEND_ModelState(model, &state));
  return static_cast<pengdnn_bundle*>(state);
}

Worker* WorkerOf(Instance* instance) {
  void* state;
  Require(TRITONBACKEND_ModelInstanceState(instance, &state));
  return static_cast<Worker*>(state);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// Traffic stays on the old version meanwhile, so there is time to check every weight.
Error* TRITONBACKEND_ModelInitialize(Model* model) {
  return Attempt([&] {
    int kind;
    const char* folder;
    uint64_t version;
    pengdnn_bundle* bundle;
    Require(TRITONBACKEND_ModelRepository(model, &kind, &folder));
    Require(TRITONBACKEND_ModelVersion(model, &version));
    Check(pengdnn_bundle_open((folder + ("/" + std::to_string(version))).c_str(), true, &bundle));
    Require(TRITONBACKEND_ModelSetState(model, bundle));
  });
}

Error* TRITONBACKEND_ModelFinalize(Model* model) {
  return Attempt([&] { pengdnn_bundle_close(BundleOf(model)); });
}

Error* TRITONBACKEND_ModelInstanceInitialize(Instance* instance) {
  return Attempt([&] {
    Model* model;
    Require(TRITONBACKEND_ModelInstanceModel(instance, &model));
    Require(TRITONBACKEND_ModelInstanceSetState(instance, new Worker(instance, BundleOf(model))));
  });
}

Error* TRITONBACKEND_ModelInstanceFinalize(Instance* instance) {
  return Attempt([&] { delete WorkerOf(instance); });
}

Error* TRITONBACKEND_ModelInstanceExecute(Instance* instance, Request** requests, uint32_t count) {
  return Attempt([&] { WorkerOf(instance)->Serve(requests, count); });
}
}
#pragma GCC visibility pop

}  // namespace triton
