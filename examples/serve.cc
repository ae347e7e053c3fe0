// Serves an optimized model with no Python and no compiler. docs/serving.md says how to build it.
//
//   echo "ids=3,7 x=0.1,0.2,0.3,0.4" | ./serve op/pengdnn_op.so model-fast
//
// Each line of input is a request, with every input's values in row-major order. The batch size
// follows from their count. Each line of output is the reply in the same form, or an error.
#include <algorithm>
#include <iomanip>
#include <iostream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "tensorflow/c/c_api.h"
#include "tensorflow/cc/saved_model/loader.h"

namespace tf = tensorflow;

template <class T>
bool Fill(tf::Tensor& tensor, std::istream& values) {
  for (int64_t i = 0; i < tensor.NumElements(); ++i, values.ignore()) {
    if (!(values >> tensor.flat<T>()(i))) return false;
  }
  return values.eof();
}

absl::StatusOr<tf::Tensor> Parse(const std::string& text, const tf::TensorInfo& input) {
  tf::TensorShape shape;
  for (const auto& dim : input.tensor_shape().dim()) shape.AddDim(dim.size() < 0 ? 1 : dim.size());
  const int64_t count = std::count(text.begin(), text.end(), ',') + 1;
  if (shape.dims() > 0 && shape.num_elements() > 0) {
    shape.set_dim(0, shape.dim_size(0) * count / shape.num_elements());
  }
  tf::Tensor tensor(input.dtype(), shape);
  std::istringstream values(text);
  const bool is_filled = input.dtype() == tf::DT_FLOAT   ? Fill<float>(tensor, values)
                         : input.dtype() == tf::DT_INT32 ? Fill<int32_t>(tensor, values)
                         : input.dtype() == tf::DT_INT64 ? Fill<int64_t>(tensor, values)
                                                         : false;
  if (!is_filled) return absl::InvalidArgumentError("cannot read the values of " + input.name());
  return tensor;
}

absl::StatusOr<std::string> Answer(const std::string& line, tf::SavedModelBundleLite& model) {
  std::map<std::string, std::string> given;
  std::istringstream words(line);
  for (std::string key; std::getline(words >> std::ws, key, '=');) words >> given[key];

  const tf::SignatureDef& signature = model.GetSignatures().at("serving_default");
  std::vector<std::pair<std::string, tf::Tensor>> feeds;
  for (const auto& [key, input] : signature.inputs()) {
    const absl::StatusOr<tf::Tensor> tensor = Parse(given[key], input);
    if (!tensor.ok()) return tensor.status();
    feeds.emplace_back(input.name(), *tensor);
  }
  std::vector<std::string> keys, fetches;
  for (const auto& [key, output] : signature.outputs()) {
    if (output.dtype() != tf::DT_FLOAT) continue;
    keys.push_back(key);
    fetches.push_back(output.name());
  }
  std::vector<tf::Tensor> results;
  TF_RETURN_IF_ERROR(model.GetSession()->Run(feeds, fetches, {}, &results));

  std::ostringstream reply;
  for (size_t i = 0; i < results.size(); ++i) {
    reply << (i ? " " : "") << keys[i] << "=" << std::setprecision(9);
    for (int64_t j = 0; j < results[i].NumElements(); ++j) {
      reply << (j ? "," : "") << results[i].flat<float>()(j);
    }
  }
  return reply.str();
}

int Fail(absl::string_view message) {
  std::cerr << message << "\n";
  return 1;
}

int main(int count, char** arguments) {
  if (count != 3) return Fail("usage: serve OP_LIBRARY MODEL");

  // This is all that an optimized model needs beyond a stock one.
  TF_Status* status = TF_NewStatus();
  TF_LoadLibrary(arguments[1], status);
  if (TF_GetCode(status) != TF_OK) return Fail(TF_Message(status));
  TF_DeleteStatus(status);

  tf::SavedModelBundleLite model;
  const absl::Status loaded = tf::LoadSavedModel({}, {}, arguments[2], {"serve"}, &model);
  if (!loaded.ok()) return Fail(loaded.message());

  for (std::string line; std::getline(std::cin, line);) {
    const absl::StatusOr<std::string> reply = Answer(line, model);
    const std::string text = reply.ok() ? *reply : "error: " + reply.status().ToString();
    std::cout << text.substr(0, text.find('\n')) << std::endl;
  }
}
