"""Products, softmax and normalisation."""

from pengdnn.bridges.tensorflow.translate.ops.call import Call, Translator, valid
from pengdnn.bridges.translation import registrar
from pengdnn.ir import Unsupported, Value
from pengdnn.ir.composites.einsum import einsum
from pengdnn.ir.composites.norms import batch_norm
from pengdnn.ir.ops.norms import layer_norm, log_softmax
from pengdnn.ir.ops.sparse import sparse_matmul
from pengdnn.jit.size import product

OPS: dict[str, Translator] = {}
translates = registrar(OPS)


@translates("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def _matmul(call: Call) -> Value:
    call.ignore("grad_a", "grad_b", "grad_x", "grad_y")
    flags = ("transpose_a", "transpose_b") if call.node.op == "MatMul" else ("adj_x", "adj_y")
    a, b = call.values()
    if min(a.rank, b.rank) < 2 or (call.node.op == "MatMul" and a.rank + b.rank != 4):
        raise Unsupported("an operand is not a matrix")
    if call.node.op == "BatchMatMul":  # The first version does not broadcast.
        b = call.build.assume(b, a.shape[:-2] + b.shape[-2:], "the batch sizes differ")
    a, b = (
        call.build.swap_last(x) if call.attr(f).b else x for x, f in zip((a, b), flags, strict=True)
    )
    return call.build.matmul(a, b)


@translates("SparseTensorDenseMatMul")
def _sparse_matmul(call: Call) -> Value:
    b = call.build.swap_last(call[3]) if call.attr("adjoint_b").b else call[3]
    return sparse_matmul(call.build, call[0], call[1], valid(call.sizes(2)), b)


@translates("Einsum")
def _einsum(call: Call) -> Value:
    return einsum(call.build, call.attr("equation").s.decode(), call.values())


@translates("BiasAdd")
def _bias_add(call: Call) -> Value:
    if call[0].rank < 2:
        raise Unsupported("its operand is not a matrix")
    return call.build.apply("add", call[0], _per_channel(call, 1))


@translates("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def _batch_norm(call: Call) -> list[Value]:
    """Gives only the first output. The others are for training."""
    call.ignore("exponential_avg_factor")
    if call.attr("is_training").b:
        return [_layer_norm(call)]
    scale, shift, mean, variance = (_per_channel(call, position) for position in range(1, 5))
    terms = mean, variance, scale, shift, call.attr("epsilon").f
    return [batch_norm(call.build, call[0], *terms, axis=-1, uses_fma=False)]


def _layer_norm(call: Call) -> Value:
    """Keras 2 spells it as a batch norm that trains on one image, whose channels are the rows."""
    build, x = call.build, call[0]
    if call.attr("data_format").s != b"NCHW" or x.rank != 4 or x.shape[0] != 1:
        raise Unsupported("it is in training mode")
    rows = x.shape[1]

    def term(position: int, neutral: float) -> Value | None:
        vector = build.assume(call[position], (rows,), "the channel counts differ")
        is_neutral = vector is build.constant(neutral, shape=(rows,))
        return None if is_neutral else build.insert_axis(vector, 1)

    lines = build.reshape(x, (rows, product(x.shape[2:])))
    y = layer_norm(build, lines, term(1, 1), term(2, 0), call.attr("epsilon").f)
    return build.reshape(y, x.shape)


@translates("Softmax")
def _softmax(call: Call) -> Value:
    return call.build.softmax(call[0], _last_axis(call[0]))


@translates("LogSoftmax")
def _log_softmax(call: Call) -> Value:
    return log_softmax(call.build, call[0], _last_axis(call[0]))


def _per_channel(call: Call, position: int) -> Value:
    if not call.attr("data_format").s.endswith(b"C"):
        raise Unsupported("its data_format does not have the channels last")
    return call.build.assume(call[position], call[0].shape[-1:], "the channel counts differ")


def _last_axis(x: Value) -> int:
    if x.rank == 0:
        raise Unsupported("its operand is a scalar")
    return x.rank - 1
