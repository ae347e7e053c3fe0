"""Ops that sum, accumulate or rank along axes."""

from collections.abc import Sequence

from pengdnn.bridges.torch.translate.ops.call import Call, Translator
from pengdnn.bridges.translation import axis_in, registrar
from pengdnn.ir import Unsupported, Value
from pengdnn.ir.composites.ranking import position_of_extreme
from pengdnn.ir.composites.reductions import logsumexp, reduce_axes
from pengdnn.ir.ops.moments import variance, variance_and_mean
from pengdnn.ir.ops.ranking import Order, top_k
from pengdnn.ir.ops.totals import running_total
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, product

OPS: dict[str, Translator] = {}
translates = registrar(OPS)

_REDUCERS = {
    **dict.fromkeys(("sum", "sum.dim_IntList"), "sum"),
    **dict.fromkeys(("mean", "mean.dim"), "mean"),
    **dict.fromkeys(("prod", "prod.dim_int"), "product"),
    **dict.fromkeys(("amax", "max"), "max"),
    **dict.fromkeys(("amin", "min"), "min"),
    **dict.fromkeys(("all", "all.dim"), "all"),
    **dict.fromkeys(("any", "any.dim"), "any"),
}


@translates(*_REDUCERS)
def _reduce(
    call: Call, x: Value, dim: int | Sequence[int] | None = None, keepdim: bool = False
) -> Value:
    return call.build.reshape(_reduced(call, _REDUCERS[call.op], call.operand(x), dim), call.shape)


@translates("argmax", "argmin")
def _arg_extreme(call: Call, x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
    return _position(call, x, dim)


@translates("max.dim", "min.dim")
def _extreme(call: Call, x: Value, dim: int, keepdim: bool = False) -> list[Value]:
    values = call.build.reshape(_reduced(call, call.op[:3], call.operand(x), dim), call.shape)
    return [values, _position(call, x, dim)] if call.is_used(1) else [values]


@translates("topk")
def _top(
    call: Call, x: Value, k: Size, dim: int = -1, largest: bool = True, is_sorted: bool = True
) -> list[Value]:
    if not is_sorted:
        raise Unsupported("the order of unsorted results is that of PyTorch's own selection")
    build, order, axis = call.build, list(range(x.rank)), axis_in(dim, x.rank)
    if x.rank:
        order[axis], order[-1] = order[-1], order[axis]
    results = top_k(build, build.transpose(call.operand(x), order), k, Order(largest, False))
    return [build.transpose(result, order) for result in results]


@translates("linalg_vector_norm")
def _norm(
    call: Call, x: Value, order: float = 2, dim: Sequence[int] | None = None, keepdim: bool = False
) -> Value:
    if order not in (1, 2):
        raise Unsupported("only the norms of order 1 and 2 have a kernel")
    if all(x.shape[axis] == 1 for axis in _axes(x, dim)):  # PyTorch squares nothing here either.
        order = 1
    total = _reduced(call, "sum", call.apply("abs" if order == 1 else "square", x), dim)
    return call.build.reshape(total if order == 1 else call.apply("sqrt", total), call.shape)


@translates("var.correction", "std.correction", "var_mean.correction", "std_mean.correction")
def _variance(
    call: Call,
    x: Value,
    dim: Sequence[int] | None = None,
    correction: float | None = None,
    keepdim: bool = False,
) -> list[Value]:
    if not isinstance(correction := 1 if correction is None else correction, int | float):
        raise Unsupported("a setting depends on the request")
    arguments = call.build, x, _axes(x, dim), correction, call.op.startswith("std")
    results = variance_and_mean(*arguments) if "_mean" in call.op else [variance(*arguments)]
    return [call.build.reshape(result, call.shape) for result in results]


@translates("logsumexp")
def _log_of_sum(call: Call, x: Value, dim: Sequence[int], keepdim: bool = False) -> Value:
    return call.build.reshape(logsumexp(call.build, call.operand(x), _axes(x, dim)), call.shape)


@translates("cumsum", "cumprod")
def _accumulate(call: Call, x: Value, dim: int) -> Value:
    function = "add" if call.op == "cumsum" else "mul"
    axis = axis_in(dim, x.rank)
    return running_total(call.build, function, call.operand(x), axis, in_double=True)


def _position(call: Call, x: Value, dim: int | None) -> Value:
    """PyTorch says that the first of equals wins, and it takes NaN for the extreme."""
    build, x, is_max = call.build, call.operand(x, x.dtype), "max" in call.op
    if dim is None:
        x, dim = build.reshape(x, (product(x.shape),)), 0
    axis = axis_in(dim, x.rank)
    position = position_of_extreme(build, x, axis, DType.I64, largest=is_max, nan="wins")
    return build.reshape(position, call.shape)


def _reduced(call: Call, reducer: str, x: Value, dim: int | Sequence[int] | None) -> Value:
    """The axes stay, with size 1."""
    return reduce_axes(call.build, reducer, x, _axes(x, dim))


def _axes(x: Value, dim: int | Sequence[int] | None) -> list[int]:
    """Naming none means all."""
    named = [dim] if isinstance(dim, int) else dim or range(x.rank)
    return [axis_in(axis, x.rank) for axis in named]
