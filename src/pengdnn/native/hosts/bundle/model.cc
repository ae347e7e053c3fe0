#include "hosts/bundle/model.h"

#include <algorithm>

#include "hosts/pool.h"

namespace pengdnn {

std::string_view StoredString(const void* table, int64_t index) {
  const int64_t* const offsets = static_cast<const int64_t*>(table) + index;
  return {static_cast<const char*>(table) + offsets[0], size_t(offsets[1] - offsets[0])};
}

namespace bundle {
namespace {

using Kind = Index::Source::Kind;

// An empty array costs its sender nothing, however long its other axes are.
constexpr int64_t kMostElements = int64_t{1} << 31, kMostIfEmpty = 1 << 20;

Vocabulary::Column ColumnOf(const Index::Port& port, const char* data) {
  const int64_t count = port.dims[0];
  if (port.dtype != DType::kString) {
    const auto* const numbers = reinterpret_cast<const int64_t*>(data);
    return Vocabulary::Integers(numbers, numbers + count);
  }
  Vocabulary::Strings strings(count);
  for (int64_t i = 0; i < count; ++i) strings[i] = StoredString(data, i);
  return strings;
}

std::string Quoted(const Index::Port& input) { return "input '" + input.name + "'"; }

std::string ShapeText(const int64_t* dims, size_t rank, bool has_free_sizes) {
  std::string text = "[";
  for (size_t axis = 0; axis < rank; ++axis) {
    text += axis ? ", " : "";
    text += has_free_sizes && dims[axis] < 0 ? "?" : std::to_string(dims[axis]);
  }
  return text + "]";
}

}  // namespace

Model::Model(Index index, const std::vector<std::string_view>& programs,
             const std::vector<const char*>& weights, std::shared_ptr<const void> owner)
    : index_(std::move(index)),
      owner_(std::move(owner)),
      program_(programs),
      arguments_of_(index_.inputs.size()),
      with_weights_(program_, Pool::Shared()) {
  if (index_.sources.size() != program_.arguments.size()) Damaged("a program");
  NameInputsInErrors();
  for (size_t i = 0; i < index_.sources.size(); ++i) {
    const auto [kind, n] = index_.sources[i];
    if (kind == Kind::kInput) {
      arguments_of_.at(n).push_back(i);
      continue;
    }
    const Index::Port& port = index_.weights.at(n).port;
    if (kind == Kind::kVocabulary) {
      vocabularies_.emplace_back(ColumnOf(port, weights[n]),
                                 ColumnOf(index_.weights.at(n + 1).port, weights[n + 1]));
      with_weights_.Bind(i, {&vocabularies_.back(), DType::kVocabulary, 0, nullptr, nullptr});
    } else {
      const DType dtype = port.dtype == DType::kString ? DType::kStringTable : port.dtype;
      with_weights_.Bind(i, {weights[n], dtype, port.dims.size(), port.dims.data(), nullptr});
    }
  }
  for (size_t i = 0; i < program_.preparations.size(); ++i) {
    prepared_.emplace_back(with_weights_.Prepare(i));
  }
}

void Model::NameInputsInErrors() {
  auto& arguments = program_.arguments;
  const auto is_input = [&](int64_t i) { return i >= 0 && index_.sources[i].kind == Kind::kInput; };
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (is_input(i)) arguments[i].name = Quoted(index_.inputs.at(index_.sources[i].number));
  }
  for (auto& guard : program_.guards) {
    if (is_input(guard.argument)) guard.label = arguments[guard.argument].name + ": " + guard.label;
  }
}

int64_t CheckInput(const Index::Port& port, const Array& array) {
  const size_t rank = port.dims.size();
  bool fits = array.rank <= rank && (array.rank > 0 || rank == 0), is_empty = false;
  int64_t count = 1;
  for (size_t axis = 0; fits && axis < rank; ++axis) {
    const int64_t wanted = port.dims[axis], size = axis < array.rank ? array.dims[axis] : 1;
    fits = wanted < 0 ? axis < array.rank && size >= 0 : size == wanted;
    is_empty |= size == 0;
    count = std::min(count * std::clamp<int64_t>(size, 1, kMostElements), kMostElements);
  }
  if (fits && array.dtype == port.dtype && count < (is_empty ? kMostIfEmpty : kMostElements)) {
    return is_empty ? 0 : count;
  }
  if (array.dtype != port.dtype) throw BadArgument(Quoted(port) + " has the wrong type");
  throw BadArgument(Quoted(port) + " has shape " + ShapeText(array.dims, array.rank, false) +
                    (fits ? ", which is too large"
                          : ", but " + ShapeText(port.dims.data(), rank, true) + " is needed"));
}

Request::Request(const Model& model, const Array* inputs)
    : run_(model.with_weights_, Pool::Shared(), nullptr) {
  size_t preparation = 0;
  for (const LocalPages& pages : model.prepared_) run_.SetPrepared(preparation++, pages.On());
  const auto& ports = model.index_.inputs;
  for (size_t i = 0; i < ports.size(); ++i) {
    Array array = inputs[i];
    const int64_t count = CheckInput(ports[i], array);
    int64_t dims[kMostAxes];
    if (array.rank < ports[i].dims.size()) {
      std::fill(std::copy_n(array.dims, array.rank, dims), dims + ports[i].dims.size(), 1);
      array.rank = ports[i].dims.size(), array.dims = dims;
    }
    if (array.dtype == DType::kString) {
      auto& handles = handles_.emplace_back(count);
      for (int64_t at = 0; at < count; ++at) handles[at] = static_cast<String>(array.data) + at;
      array.data = handles.data();
    }
    for (const size_t argument : model.arguments_of_[i]) run_.Bind(argument, array);
  }
  try {
    run_.Plan();
  } catch (const BadArgument& misfit) {
    std::string message = misfit.what() + std::string(". The inputs are ");
    for (size_t i = 0; i < ports.size(); ++i) {
      message += (i ? ", '" : "'") + ports[i].name + "' ";
      message += ShapeText(inputs[i].dims, inputs[i].rank, false);
    }
    throw BadArgument(message);
  }
}

size_t Request::ShapeOf(size_t output, int64_t* dims) const {
  const auto& sizes = run_.program().outputs[output].dims;
  for (size_t axis = 0; axis < sizes.size(); ++axis) dims[axis] = run_.Value(sizes[axis]);
  return sizes.size();
}

}  // namespace bundle
}  // namespace pengdnn
