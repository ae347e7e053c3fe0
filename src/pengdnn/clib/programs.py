"""The library's programs, by the names under which its C++ asks for them. No size is fixed."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from pengdnn import ir
from pengdnn.clib.blocks import COLUMNS, ROWS, BlockBuilder
from pengdnn.ir import Builder, Graph, Value
from pengdnn.ir.ops.norms import layer_norm
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, symbol
from pengdnn.kernels.gemm import SUMS, Blocking, multiplier_for
from pengdnn.kernels.gemm.multipliers import Multiplier
from pengdnn.targets import Target

F32, BF16, F16, I32, I8, U8 = DType.F32, DType.BF16, DType.F16, DType.I32, DType.I8, DType.U8
DEPTH = symbol("depth")

_TYPES = (F32, BF16, F16, I32, I8, U8)
_PRODUCTS = ((F32, F32), (BF16, BF16), (F16, F16), (U8, I8), (I8, I8))

Apply = Callable[..., Value]


def _hard_sigmoid(f: Apply, x: Value, alpha: Value, beta: Value) -> Value:
    return f("clip", f("fma", x, alpha, beta), 0.0, 1.0)


def _at_least(f: Apply, x: Value, floor: Value) -> Value:
    """One instruction, since only x can be NaN."""
    return f("select", f("less", x, floor), floor, x)


def _softplus(f: Apply, x: Value, alpha: Value, beta: Value) -> Value:
    scaled = f("mul", x, alpha)
    # From here on the result is x, and `scaled` may have overflowed.
    return f("select", f("greater", scaled, 20.0), x, f("div", f("softplus", scaled), alpha))


# pengdnn.h describes these. Each takes the builder's `apply`, x, alpha and beta.
_UNARY: dict[str, Apply] = {
    **{
        name: partial(lambda name, f, x, *_: f(name, x), name)
        for name in (
            *("relu", "sigmoid", "tanh", "gelu", "gelu_tanh", "mish"),
            *("exp", "log", "sqrt", "square", "abs", "round"),
        )
    },
    "leaky_relu": lambda f, x, alpha, _: f("prelu", x, alpha),
    "elu": lambda f, x, alpha, _: f("prelu", f("elu", x), alpha),
    "swish": lambda f, x, alpha, _: f("mul", x, f("sigmoid", f("mul", x, alpha))),
    "softplus": _softplus,
    "hard_sigmoid": _hard_sigmoid,
    "hard_swish": lambda f, x, *line: f("mul", x, _hard_sigmoid(f, x, *line)),
    "linear": lambda f, *arguments: f("fma", *arguments),
    "clip": lambda f, *arguments: f("clip", *arguments),
}
# These have a correctly rounded form too, for a chain that goes on to round to whole numbers.
_APPROXIMATE = (
    *("elu", "sigmoid", "tanh", "gelu", "gelu_tanh"),
    *("swish", "softplus", "mish", "exp", "log"),
)
# Each takes `apply`, x, the operand and alpha.
_BINARY: dict[str, Apply] = {
    **{
        name[:3]: partial(lambda name, f, x, y, _: f(name, x, y), name)
        for name in ("add", "sub", "mul", "div", "maximum", "minimum")
    },
    "sum": lambda f, x, y, alpha: f("fma", y, alpha, x),
}


def programs(target: Target) -> Iterator[tuple[str, Callable[[], Graph], Target]]:
    """A name comes once for each set of the target's extensions that changes its code."""
    for name, describe in _passes():
        yield name, describe, target
    yield "matmul.plain", partial(_matmul, F32, F32, target, packed=False), target
    packings = {}
    for a, b in _PRODUCTS:
        for multiplier, variant in _variants(target, a, b).items():
            yield f"matmul.{a.name}.{b.name}".lower(), partial(_matmul, a, b, variant), variant
            packings[f"pack.{b.name}.{target.nr}x{multiplier.depth}".lower()] = b, multiplier
    for name, (b, multiplier) in packings.items():
        yield name, partial(_pack, b, multiplier, target, (symbol("stride"), 1)), target
        yield f"{name}.turned", partial(_pack, b, multiplier, target, (1, symbol("stride"))), target


def _passes() -> Iterator[tuple[str, Callable[[], Graph]]]:
    for name in _UNARY:
        yield name, partial(_unary, name)
    for name in _APPROXIMATE:
        yield f"{name}.exact", partial(_unary, name, is_exact=True)
    for name in _BINARY:
        yield name, partial(_binary, name, 1)
        if name != "sum":
            yield f"{name}.column", partial(_binary, name, 0)
    for source, goal in dict.fromkeys(p for t in _TYPES for p in ((t, t), (t, F32), (F32, t))):
        yield f"convert.{source.name}.{goal.name}".lower(), partial(_convert, source, goal)
    yield "turn", _turn
    yield "softmax", partial(_softmax, 1)
    yield "softmax.down", partial(_softmax, 0)
    yield "layer_norm", _layer_norm
    yield "dequantize", _dequantize
    yield "dots", _dots


def _variants(target: Target, a: DType, b: DType) -> dict[Multiplier, Target]:
    """A record for one CPU knows its extensions. Any other may meet more or fewer."""
    known = target.known_extensions
    offers = [target.extensions] if target.tuned_for else [(), *((e,) for e in known)]
    variants = (replace(target, extensions=offer) for offer in reversed(offers))
    return {multiplier_for(variant, a, b): variant for variant in variants}


def _unary(name: str, is_exact: bool = False) -> Graph:
    build = BlockBuilder()
    build.is_exact = is_exact
    arguments = build.matrix("x"), build.number("alpha"), build.number("beta")
    return build.block(_UNARY[name](build.apply, *arguments))


def _binary(name: str, step: int) -> Graph:
    build = BlockBuilder()
    x, y = build.matrix("x"), build.matrix("y", step=step)
    alpha, _ = build.number("alpha"), build.number("beta")
    return build.block(_BINARY[name](build.apply, x, y, alpha))


def _convert(source: DType, goal: DType) -> Graph:
    build = BlockBuilder()
    x = build.matrix("x", source)
    if source is F32 and not goal.is_float:
        x = build.apply("round", x)
    return build.block(build.cast(x, goal))


def _turn() -> Graph:
    build = BlockBuilder()
    x = build.input("x", F32, (ROWS, COLUMNS), strides=(1, symbol("x.stride")))
    return build.block(build.copy(x))


def _softmax(axis: int) -> Graph:
    build = BlockBuilder()
    return build.block(build.softmax(build.matrix("x"), axis))


def _layer_norm() -> Graph:
    build = BlockBuilder()
    x, scales, shifts = build.matrix("x"), build.row("scales"), build.row("shifts")
    return build.block(layer_norm(build, x, scales, shifts, build.number("epsilon")))


def _dequantize() -> Graph:
    """The post-ops that usually follow a product of bytes, in one pass."""
    build = BlockBuilder()
    x = build.cast(build.matrix("x", I32), F32)
    for factor in build.number("first"), build.number("second"), build.row("scales"):
        x = build.apply("mul", x, factor)
    return build.block(_shifted(build, x, build.row("shifts"), build.number("floor")))


def _dots() -> Graph:
    build = BlockBuilder()
    a, b = build.matrix("a", F32, (ROWS, DEPTH)), build.input("b", F32, (1, DEPTH))
    shifts, floor = build.matrix("shifts", F32, (ROWS, 1)), build.number("floor")
    return build.block(_shifted(build, build.matmul(a, build.swap_last(b)), shifts, floor))


def _matmul(a_type: DType, b_type: DType, target: Target, packed: bool = True) -> Graph:
    build = BlockBuilder()
    blocking = Blocking(target, DEPTH, COLUMNS, multiplier_for(target, a_type, b_type))
    a = build.matrix("a", a_type, (ROWS, DEPTH))
    if packed:
        panels = build.input("b", b_type, (1, symbol("elements")))
        sums = build.make(ir.MatMul("packed", COLUMNS), a, build.reshape(panels, panels.shape[1:]))
        build.input("columns", DType.ANY, (1, COLUMNS))
    else:
        sums = build.matmul(a, build.matrix("b", b_type, (DEPTH, COLUMNS)))
    if SUMS[a_type, b_type] is F32:
        sums = _shifted(build, sums, build.row("shifts"), build.number("floor"))
    return build.block(
        sums, tile=(blocking.mr, blocking.group, target.nr, blocking.multiplier.depth)
    )


def _pack(dtype: DType, multiplier: Multiplier, target: Target, strides: Shape) -> Graph:
    build = BlockBuilder()
    b = build.input("b", dtype, (DEPTH, COLUMNS), strides=strides)
    build.input("gap", DType.ANY, (0,))
    size = Blocking(target, DEPTH, COLUMNS, multiplier).packed_size
    return build.graph(build.make(ir.Packed(size, multiplier), b))


def _shifted(build: Builder, x: Value, shifts: Value, floor: Value) -> Value:
    """A bias and a ReLU, either of which the library can make neutral."""
    return _at_least(build.apply, build.apply("add", x, shifts), floor)
