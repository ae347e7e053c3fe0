"""Ops that sum or accumulate along axes."""

from collections.abc import Sequence
from math import inf

from pengdnn.bridges.torch.translate.ops.call import Call, Translator
from pengdnn.bridges.translation import axis_in, registrar
from pengdnn.ir import Unsupported, Value
from pengdnn.ir.ops.moments import variance, variance_and_mean
from pengdnn.ir.ops.totals import reduce_axes, running_total

OPS: dict[str, Translator] = {}
translates = registrar(OPS)

_REDUCERS = {
    **dict.fromkeys(("sum", "sum.dim_IntList"), "sum"),
    **dict.fromkeys(("mean", "mean.dim"), "mean"),
    **dict.fromkeys(("prod", "prod.dim_int"), "product"),
    **dict.fromkeys(("amax", "max", "max.dim"), "max"),
    **dict.fromkeys(("amin", "min", "min.dim"), "min"),
    **dict.fromkeys(("all", "all.dim"), "all"),
    **dict.fromkeys(("any", "any.dim"), "any"),
}


@translates(*_REDUCERS)
def _reduce(
    call: Call, x: Value, dim: int | Sequence[int] | None = None, keepdim: bool = False
) -> Value:
    """Of `max.dim` and `min.dim`, it gives the values but not their positions."""
    return call.build.reshape(_reduced(call, _REDUCERS[call.op], call.operand(x), dim), call.shape)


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
    peak = _reduced(call, "max", call.operand(x), dim)
    is_finite = call.apply("less", call.apply("abs", peak), inf)
    peak = call.build.apply("select", is_finite, peak, 0.0)
    total = _reduced(call, "sum", call.apply("exp", call.apply("sub", x, peak)), dim)
    return call.build.reshape(call.apply("add", call.apply("log", total), peak), call.shape)


@translates("cumsum", "cumprod")
def _accumulate(call: Call, x: Value, dim: int) -> Value:
    function = "add" if call.op == "cumsum" else "mul"
    axis = axis_in(dim, x.rank)
    return running_total(call.build, function, call.operand(x), axis, in_double=True)


def _reduced(call: Call, reducer: str, x: Value, dim: int | Sequence[int] | None) -> Value:
    """The axes stay, with size 1."""
    return reduce_axes(call.build, reducer, x, _axes(x, dim))


def _axes(x: Value, dim: int | Sequence[int] | None) -> list[int]:
    """Naming none means all."""
    named = [dim] if isinstance(dim, int) else dim or range(x.rank)
    return [axis_in(axis, x.rank) for axis in named]
