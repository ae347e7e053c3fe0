"""Ops that sum or accumulate along axes."""

from collections.abc import Sequence
from math import inf

from pengdnn.bridges.torch.translate.call import Call, Translator, whole_number
from pengdnn.bridges.translation import axis_in, registrar
from pengdnn.graph import Unsupported, Value
from pengdnn.graph.operations.totals import running_total
from pengdnn.jit.size import product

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
    total = _reduced(call, "sum", call.apply("abs" if order == 1 else "square", x), dim)
    return call.build.reshape(total if order == 1 else call.apply("sqrt", total), call.shape)


@translates("var.correction", "std.correction")
def _variance(
    call: Call,
    x: Value,
    dim: Sequence[int] | None = None,
    correction: float | None = None,
    keepdim: bool = False,
) -> Value:
    centred = call.apply("sub", x, _reduced(call, "mean", call.operand(x), dim))
    count = whole_number(product(x.shape[axis] for axis in _axes(x, dim)))
    freedom = max(count - (1 if correction is None else correction), 0)
    variance = call.apply("div", _reduced(call, "sum", call.apply("square", centred), dim), freedom)
    result = variance if call.op == "var.correction" else call.apply("sqrt", variance)
    return call.build.reshape(result, call.shape)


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
    return running_total(call.build, function, call.operand(x), axis_in(dim, x.rank))


def _reduced(call: Call, reducer: str, x: Value, dim: int | Sequence[int] | None) -> Value:
    """The axes stay, with size 1."""
    for axis in _axes(x, dim):
        x = call.build.reduce(reducer, x, axis)
    return x


def _axes(x: Value, dim: int | Sequence[int] | None) -> list[int]:
    """Innermost first. Naming none means all."""
    named = [dim] if isinstance(dim, int) else dim or range(x.rank)
    return sorted((axis_in(axis, x.rank) for axis in named), reverse=True)
