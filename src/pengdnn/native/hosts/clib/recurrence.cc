#include "hosts/clib/api.h"

namespace pengdnn::clib {
namespace {

Tensor Settings(Signature& signature, const pengdnn_cell& cell) {
  const bool is_tanh = cell.activation == PENGDNN_TANH;
  const bool is_sigmoid = cell.activation == PENGDNN_SIGMOID;
  Require(is_tanh || is_sigmoid || cell.activation == PENGDNN_LEAKY_RELU,
          "a plain cell does not have that activation");
  return signature.Constant({1, 3}, {1.0f * is_tanh, 1.0f * is_sigmoid, cell.alpha});
}

}  // namespace

extern "C" pengdnn_status pengdnn_create_recurrence(
    const pengdnn_tensor* gates, const pengdnn_tensor* first, const pengdnn_tensor* weights,
    const pengdnn_cell* cell, const pengdnn_output* output, int threads, pengdnn_op** made) {
  return Create(made, [&] {
    constexpr std::pair<const char*, int64_t> kCells[] = {
        {"cell.plain", 1}, {"cell.lstm", 4}, {"cell.gru", 3}, {"cell.gru.linear_first", 3}};
    Require(cell, "cell is NULL");
    Require(cell->kind >= PENGDNN_CELL_PLAIN && cell->kind <= PENGDNN_CELL_GRU_LINEAR_FIRST,
            "the kind of cell is unknown");
    const auto [program, count] = kCells[cell->kind - PENGDNN_CELL_PLAIN];
    const bool is_lstm = cell->kind == PENGDNN_CELL_LSTM;
    Require((is_lstm || (!cell->peepholes && !cell->projection)) &&
                (count == 3 || !cell->attention) &&
                (cell->kind == PENGDNN_CELL_GRU_LINEAR_FIRST || !cell->bias),
            "the cell has a tensor that its kind does not take");

    std::vector<Tensor> inputs;
    const auto input = [&](const pengdnn_tensor* tensor, const std::string& name) {
      return inputs.emplace_back(Tensor::Checked(tensor, inputs.size(), name));
    };
    const Tensor x = input(gates, "gates"), state = input(first, "first");
    const Tensor w = input(weights, "weights");
    Require(x.rank() == 4 && x.dims[2] == count, "gates is not [steps, batch, gates, width]");
    const int64_t steps = x.dims[0], rows = x.dims[1], width = x.dims[3];
    Require(w.rank() == 3 && w.dims == Sizes{count, cell->projection ? w.dims[1] : width, width},
            "the weights are not [gates, the size of h, width]");
    if (w.dtype != DType::kF32) throw Refused("a recurrence takes weights of f32");
    const int64_t size = w.dims[1] + is_lstm * width;
    Require(state.dims == Sizes{rows, size}, "first is not [batch, state]");

    const std::tuple<const char*, const pengdnn_tensor*, Sizes> optional[] = {
        {"peepholes", cell->peepholes, {3, width}},
        {"projection", cell->projection, {width, w.dims[1]}},
        {"attention", cell->attention, {steps, rows}},
        {"bias", cell->bias, {width}}};
    Arguments arguments;
    for (const auto& [name, tensor, dims] : optional) {
      if (tensor && (arguments[name] = input(tensor, name)).dims != dims) {
        throw BadArgument(std::string("the sizes of ") + name + " do not fit the gates");
      }
    }
    Op op({output, inputs}, threads);
    Require(op.signature.tensors[0].dims == Sizes{steps, rows, size},
            "the output is not [steps, batch, state]");
    op.packing = Packing::For("f32.f32", w, 0);

    const auto by_rows = [&](Tensor sequence) {
      if (cell->is_reversed) sequence.Slice(0, steps - 1, steps, -1);
      sequence.MoveAxis(1, 0);
      return sequence;
    };
    // Zeros leave a cell as it would be without the tensor.
    const auto or_zeros = [&](const char* name, const Sizes& dims) {
      const auto found = arguments.find(name);
      Tensor tensor = found == arguments.end() ? op.signature.Constant(dims, {0}) : found->second;
      while (tensor.rank() < 2) tensor.InsertAxis(0);
      return tensor;
    };
    if (count == 1) arguments["settings"] = Settings(op.signature, *cell);
    if (is_lstm) arguments["peepholes"] = op.AsMatrix(or_zeros("peepholes", {3, width}));
    if (cell->projection) arguments["projection"] = op.AsMatrix(arguments["projection"]);
    if (cell->kind == PENGDNN_CELL_GRU_LINEAR_FIRST) {
      arguments["bias"] = op.AsMatrix(or_zeros("bias", {width}));
    }
    if (count == 3) {
      Tensor attention = or_zeros("attention", {steps, rows});
      attention.InsertAxis(2);
      arguments["attention"] = by_rows(op.AsFloats(attention, 2));
    }
    const int64_t elements = op.packing->bytes / sizeof(float);
    arguments["w"] = {w.source, w.dtype, {1, elements}, {0, 1}};
    arguments["first"] = op.AsFloats(state, 1);
    arguments["x"] = by_rows(op.AsFloats(x, 3));
    arguments["shape"] = Numbers({rows, size});
    const std::string name = program + std::string(cell->projection ? ".projected" : "");
    op.Produce(2, [&](const Tensor& out) {
      arguments["out"] = by_rows(out);
      op.Add(name, arguments);
    });
    return op;
  });
}

}  // namespace pengdnn::clib
