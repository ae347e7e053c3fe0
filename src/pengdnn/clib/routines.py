"""The steps of a chain of post-ops, each a function over a block of a matrix.

They are compiled once for each target. `post_ops.py` has the code that calls them by their address.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from llvmlite import ir as llvm_ir

from pengdnn import ir, native
from pengdnn.compiler import image_of
from pengdnn.ir import Builder, Value
from pengdnn.jit import program
from pengdnn.jit.code import I64, POINTER, Code, Module, equal
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, if_less, minimum
from pengdnn.kernels.elementwise.bytes import runs_of
from pengdnn.kernels.elementwise.mapping import Elementwise
from pengdnn.kernels.formula import Formula
from pengdnn.kernels.view import View
from pengdnn.passes.fusion import fuse
from pengdnn.targets import Target

HEADER = native.SOURCES / "hosts/clib/pengdnn.h"
PARAMETERS = [POINTER] * 4 + [I64] * 7
"""out, x, y, and alpha and beta. Then the rows and columns, the row and column strides of out and
of x, and the row stride of y."""
SIGNATURE = llvm_ir.FunctionType(llvm_ir.VoidType(), PARAMETERS)

F32 = DType.F32
_TYPES = (F32, DType.BF16, DType.F16, DType.I32, DType.I8, DType.U8)
_FIRST_WITH_OPERAND = 64

Apply = Callable[..., Value]


def _hard_sigmoid(f: Apply, x: Value, alpha: Value, beta: Value) -> Value:
    return f("clip", f("fma", x, alpha, beta), 0.0, 1.0)


def _softplus(f: Apply, x: Value, alpha: Value, beta: Value) -> Value:
    scaled = f("mul", x, alpha)
    # From here on the result is x, and `scaled` may have overflowed.
    return f("select", f("greater", scaled, 20.0), x, f("div", f("softplus", scaled), alpha))


def _comparison(name: str, f: Apply, x: Value, y: Value, *_: Value) -> Value:
    return f("to_f32", f(name, x, y))


# An enumerator of pengdnn_function stands for the function of the same name in `kernels.formula`,
# unless it is here. Each takes the builder's `apply`, x, any operand, alpha and beta.
_SPELLED_OUT: dict[str, Apply] = {
    "leaky_relu": lambda f, x, alpha, *_: f("prelu", x, alpha),
    "elu": lambda f, x, alpha, *_: f("prelu", f("elu", x), alpha),
    "swish": lambda f, x, alpha, *_: f("mul", x, f("sigmoid", f("mul", x, alpha))),
    "softplus": _softplus,
    "hard_sigmoid": _hard_sigmoid,
    "hard_swish": lambda f, x, *line: f("mul", x, _hard_sigmoid(f, x, *line)),
    "linear": lambda f, *arguments: f("fma", *arguments),
    "clip": lambda f, *arguments: f("clip", *arguments),
    "sum": lambda f, x, y, alpha, *_: f("fma", y, alpha, x),
    "add_scaled": lambda f, x, y, alpha, *_: f("fma", y, alpha, x),
    "pow": lambda f, x, alpha, beta: f("mul", f("pow", x, beta), alpha),
    "prelu": lambda f, x, y, *_: f("prelu", x, y),
    "if": lambda f, x, y, *_: f("select", f("equal", y, 0.0), -0.0, x),
    "unless": lambda f, x, y, *_: f("select", f("equal", y, 0.0), x, -0.0),
    **{
        name: partial(_comparison, name)
        for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
    },
    "max": lambda f, x, y, *_: f("maximum", x, y),
    "min": lambda f, x, y, *_: f("minimum", x, y),
}


@dataclass(frozen=True)
class _Block:
    """A routine's parameters."""

    code: Code
    out: View
    x: View
    y: View
    numbers: View


def routines(target: Target) -> bytes:
    """A program of routines alone. A post-op's is named by its enumerator's value."""
    module, symbols = Module(target), {}
    module.function("plan", [POINTER], exported=True).finish()
    for name, write in _writers():
        code = module.function("routine", PARAMETERS, exported=True)
        rows, columns, *strides = map(code.named, code.function.args[4:])
        layouts = strides[:2], strides[2:4], (strides[4], 1), (0, 0)
        write(
            _Block(code, *(View(i, F32, (rows, columns), tuple(s)) for i, s in enumerate(layouts)))
        )
        symbols[name] = code.finish().name
    image = image_of(str(module.ir), target)
    entries = [program.Routine(name, image.entries[symbol]) for name, symbol in symbols.items()]
    description = program.Description(
        target=target, plan_entry=image.entries["plan"], routines=entries
    )
    return program.serialize(description, image.code)


def _writers() -> Iterator[tuple[str, Callable[[_Block], None]]]:
    (enumerators,) = re.findall(r"enum \{([^}]*)\} pengdnn_function;", HEADER.read_text())
    for name, number in re.findall(r"PENGDNN_(\w+) = (\d+)", enumerators):
        has_operand = int(number) >= _FIRST_WITH_OPERAND or name == "SUM"
        usual, exact = (_post_op(name.lower(), has_operand, is_exact) for is_exact in (False, True))
        yield number, partial(_apply, *usual, y_step=1)
        if has_operand:
            yield f"{number}.column", partial(_apply, *usual, y_step=0)
        elif exact[0].instructions != usual[0].instructions:  # It has a correctly rounded form.
            yield f"{number}.exact", partial(_apply, *exact, y_step=1)
    for dtype in _TYPES:
        name = dtype.name.lower()
        yield f"{name}.{name}", partial(_move, dtype)
        if dtype is not F32:
            yield f"{name}.f32", partial(_convert, dtype, F32)
            yield f"f32.{name}", partial(_convert, F32, dtype)


def _post_op(name: str, has_operand: bool, is_exact: bool) -> tuple[Formula, list[int]]:
    """And for each of the formula's inputs, which it is of x, y, alpha and beta."""
    build = Builder()
    build.is_exact = is_exact
    x, y, *numbers = (build.input(each, F32, ()) for each in ("x", "y", "alpha", "beta"))
    operands = (x, y) if has_operand else (x,)
    if name in _SPELLED_OUT:
        return _fused(build, _SPELLED_OUT[name](build.apply, *operands, *numbers))
    return _fused(build, build.apply(name, *operands))


def _fused(build: Builder, result: Value) -> tuple[Formula, list[int]]:
    (fused,) = fuse(build.graph(result)).outputs
    assert isinstance(fused.op, ir.Map)
    return fused.op.formula, list(map(build.inputs.index, fused.operands))


def _apply(formula: Formula, inputs: list[int], block: _Block, y_step: int) -> None:
    beta = replace(block.numbers, offset=1)
    views = _stepped(block.x, 1), _stepped(block.y, y_step), block.numbers, beta
    Elementwise(_stepped(block.out, 1), tuple(views[i] for i in inputs), formula).emit(block.code)


def _convert(source: DType, goal: DType, block: _Block) -> None:
    build = Builder()
    x = build.input("x", source, ())
    formula, _ = _fused(build, build.cast(x if goal.is_float else build.apply("round", x), goal))
    for out, x_view in _by_layout(
        block, replace(block.out, dtype=goal), replace(block.x, dtype=source)
    ):
        Elementwise(out, (x_view,), formula).emit(block.code)


def _move(dtype: DType, block: _Block) -> None:
    code = block.code
    for out, x in _by_layout(block, *(replace(v, dtype=dtype) for v in (block.out, block.x))):
        if out.strides[1] != 1 or x.strides[1] != 1:
            Elementwise(out, (x,)).emit(code)
            continue
        for run in runs_of(code, code.let(out.shape[1] * dtype.itemsize)):
            for row in code.loop(0, out.shape[0]):
                run.copy(out.pointer(code, [row]), x.pointer(code, [row]))


def _by_layout(block: _Block, out: View, x: View) -> Iterator[tuple[View, View]]:
    """The two views in each arm of a branch, with the strides that the arm knows as constants."""
    code = block.code
    out, x = [_along_columns_of(code, view, out) for view in (out, x)]
    for is_dense in code.branch(equal(out.strides[1], 1)):
        if not is_dense:
            yield out, x
            continue
        for step in code.switch(minimum(x.strides[1], 2), (0, 1, 2)):
            if step < 2:
                yield _stepped(out, 1), _stepped(x, step)
                continue
            for is_turned in code.branch(x.dtype is out.dtype is F32 and equal(x.strides[0], 1)):
                strides: Shape = (1, x.strides[1]) if is_turned else x.strides
                yield _stepped(out, 1), replace(x, strides=strides)


def _along_columns_of(code: Code, view: View, out: View) -> View:
    """Transposed, if that makes `out` contiguous along its rows."""
    turns = if_less(
        1, out.strides[1], if_less(0, out.strides[0], if_less(out.strides[0], 2, 1, 0), 0), 0
    )

    def ordered(pair: Shape) -> Shape:
        return tuple(code.let(if_less(0, turns, pair[1 - i], pair[i])) for i in range(2))

    return replace(view, shape=ordered(view.shape), strides=ordered(view.strides))


def _stepped(view: View, step: int) -> View:
    return replace(view, strides=(view.strides[0], step))
