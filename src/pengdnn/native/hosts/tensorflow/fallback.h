// Runs a region's original nodes in TensorFlow, for a request whose shapes its program cannot take.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "hosts/tensorflow/arguments.h"
#include "tensorflow/core/common_runtime/process_function_library_runtime.h"
#include "tensorflow/core/framework/function.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/lib/monitoring/counter.h"
#include "tensorflow/core/platform/logging.h"

namespace pengdnn {

// The node's attribute is a serialized FunctionDefLibrary, whose first function has the node's
// inputs and outputs. As bytes, it costs a loader and Grappler nothing until a request needs it.
class Fallback {
 public:
  // Models from before the attribute have none.
  static bool Exists(const tf::NodeDef& node) { return !Library(node).empty(); }

  // How many runs of regions in this process have fallen back.
  static int64_t Count() { return counter_->GetCell()->value(); }

  absl::Status Serve(tf::OpKernelContext* context, std::deque<Source>& sources,
                     const char* misfit) {
    counter_->GetCell()->IncrementBy(1);
    std::call_once(once_, [&] {
      LOG(WARNING) << "pengdnn: " << context->op_kernel().name()
                   << " leaves requests like this one to TensorFlow's own kernels: " << misfit;
      status_ = Instantiate(context);
    });
    TF_RETURN_IF_ERROR(status_);

    // All on this thread: the executor's pool may have no other, and this one has to wait.
    std::function<void(std::function<void()>)> run_here = [](const auto& work) { work(); };
    tf::FunctionLibraryRuntime::Options options(context->step_id());
    options.runner = &run_here;
    options.run_all_kernels_inline = true;
    options.rendezvous = context->rendezvous();
    options.cancellation_manager = context->cancellation_manager();
    options.step_container = context->step_container();
    std::vector<tf::Tensor> inputs, outputs;
    TF_RETURN_IF_ERROR(Inputs(context, sources, inputs));
    TF_RETURN_IF_ERROR(runtime_->RunSync(options, function_, inputs, &outputs));
    for (size_t i = 0; i < outputs.size(); ++i) {
      delete context->release_output(i).tensor;  // The program may have given up halfway.
      context->set_output(i, std::move(outputs[i]));
    }
    return absl::OkStatus();
  }

 private:
  static const std::string& Library(const tf::NodeDef& node) {
    return tf::GetNodeAttrString(node, "fallback");
  }

  static absl::Status Inputs(tf::OpKernelContext* context, std::deque<Source>& sources,
                             std::vector<tf::Tensor>& inputs) {
    int next_input = 0;
    for (Source& source : sources) {
      if (source.is_input()) {
        inputs.push_back(context->input(next_input++));
      } else if (source.kind() == Source::kReferenceVariable) {
        Source::Resource resource;
        const Source::Found* found;
        TF_RETURN_IF_ERROR(source.Follow(context, source.Handle(context), resource, found));
        const tf::tf_shared_lock lock(*found->mutex);
        inputs.push_back(*found->tensor);
      } else {
        inputs.emplace_back(tf::DT_RESOURCE, tf::TensorShape()).scalar<tf::ResourceHandle>()() =
            source.Handle(context);
      }
    }
    return absl::OkStatus();
  }

  // In a runtime of its own: a session keeps this kernel for longer than the one that it lends.
  absl::Status Instantiate(tf::OpKernelContext* context) {
    tf::FunctionDefLibrary library;
    if (!library.ParseFromString(Library(context->op_kernel().def())) ||
        library.function().empty() ||
        library.function(0).signature().output_arg_size() != context->num_outputs()) {
      return absl::InvalidArgumentError("pengdnn: the node does not match its fallback");
    }
    if (!context->function_library()) {
      return absl::FailedPreconditionError("pengdnn: this executor cannot run functions");
    }
    TF_RETURN_IF_ERROR(context->function_library()->Clone(&definitions_, &process_runtime_,
                                                          &runtime_, /*skip_flib_def=*/true));
    TF_RETURN_IF_ERROR(definitions_->AddLibrary(library));
    return runtime_->Instantiate(library.function(0).signature().name(), {}, &function_);
  }

  inline static auto* const counter_ = tf::monitoring::Counter<0>::New(
      "/pengdnn/fallbacks", "Runs of fused regions that were left to TensorFlow's own kernels.");

  std::once_flag once_;
  absl::Status status_;
  std::unique_ptr<tf::FunctionLibraryDefinition> definitions_;
  std::unique_ptr<tf::ProcessFunctionLibraryRuntime> process_runtime_;
  tf::FunctionLibraryRuntime* runtime_ = nullptr;
  tf::FunctionLibraryRuntime::Handle function_ = tf::kInvalidHandle;
};

}  // namespace pengdnn
