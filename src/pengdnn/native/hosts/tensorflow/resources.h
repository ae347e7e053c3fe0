// Reads the resources whose classes TensorFlow keeps to itself, by running its own kernels on them.
#pragma once

#include <memory>
#include <vector>

#include "tensorflow/core/framework/node_def_builder.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/public/version.h"

namespace pengdnn {

namespace tf = tensorflow;

// `read` gets the kernel's context, with its outputs.
template <class Read>
absl::Status RunKernel(tf::OpKernelContext* outer, tf::NodeDefBuilder& node,
                       std::vector<tf::TensorValue> inputs, Read read) {
  tf::NodeDef definition;
  TF_RETURN_IF_ERROR(node.Finalize(&definition));
  std::shared_ptr<const tf::NodeProperties> properties;
  TF_RETURN_IF_ERROR(
      tf::NodeProperties::CreateFromNodeDef(definition, tf::OpRegistry::Global(), &properties));
  tf::OpKernel* made;
  TF_RETURN_IF_ERROR(tf::CreateOpKernel(
      tf::DEVICE_CPU, outer->device(), outer->device()->GetAllocator({}), nullptr,
      outer->resource_manager(), properties, TF_GRAPH_DEF_VERSION, &made));
  const std::unique_ptr<tf::OpKernel> kernel(made);
  const std::vector<tf::AllocatorAttributes> plain(kernel->num_outputs());
  tf::OpKernelContext::Params parameters;
  parameters.device = outer->device();
  parameters.op_kernel = kernel.get();
  parameters.resource_manager = outer->resource_manager();
  parameters.inputs = inputs;
  parameters.output_attr_array = plain.data();
  tf::OpKernelContext context(&parameters);
  kernel->Compute(&context);
  TF_RETURN_IF_ERROR(context.status());
  read(context);
  return absl::OkStatus();
}

}  // namespace pengdnn
