"""Layer norm, RMS norm, log-softmax and local response norm. They take any float type and give f32.

Scale, shift and whatever elementwise work follows become post-ops of the norm's last pass.
`eps` is a number, or a value with one element.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from pengdnn.ir.builder import Builder, Unsupported
from pengdnn.ir.ops.elementwise import TakesPostOps
from pengdnn.ir.value import Axes, Tile, Type, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, minimum
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.reductions.nearby import NearbySquares
from pengdnn.kernels.reductions.norm import Kind, Norm


@dataclass(frozen=True)
class Normalise(TakesPostOps):
    """It takes x, and then a scalar epsilon if `epsilon` is None."""

    IS_APPROXIMATE = True

    kind: Kind
    axis: int
    epsilon: float | None

    @property
    def own_operands(self) -> int:
        return 1 + (self.epsilon is None)

    def own_type(self, *operands: Value) -> Type:
        return Type(DType.F32, operands[0].shape)

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        x, *rest = tile.operands
        epsilon = rest.pop(0) if self.epsilon is None else self.epsilon
        out, x, *rest = (view.move_last(self.axis) for view in (tile.out, x, *rest))
        yield Norm(out, x, tuple(rest), self.formula, self.kind, epsilon)

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes | None:
        return None if axis == self.axis else [axis if x.rank else None for x in value.operands]


@dataclass(frozen=True)
class SquaresNearby(TakesPostOps):
    """For each element, the sum of the squares from `before` to `after` places off on an axis."""

    IS_APPROXIMATE = True

    axis: int
    before: Size
    after: Size

    own_operands = 1

    def own_type(self, *operands: Value) -> Type:
        return operands[0].type

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        out, x, *rest = (view.move_last(self.axis) for view in (tile.out, *tile.operands))
        kernel = NearbySquares(out, x, tuple(rest), self.formula, self.before, self.after)
        room = tile.workspace(kernel.workspace_floats(tile.target)) if kernel.is_along else None
        yield replace(kernel, workspace=room)

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes | None:
        return None if axis == self.axis else [axis] * len(value.operands)


def local_response_norm(
    build: Builder,
    x: Value,
    axis: int,
    reach: tuple[Size, Size],
    alpha: Value | float,
    beta: Value | float,
    bias: Value | float,
) -> Value:
    """x / (bias + alpha * the squares that are within reach, before and after it) ** beta"""
    f, x = build.apply, as_float32(build, x)
    before, after = (minimum(places, x.shape[axis]) for places in reach)
    base = f("fma", build.make(SquaresNearby(axis % x.rank, before, after), x), alpha, bias)
    # The usual exponents take a fifth of a power's time.
    if beta == 0.5:
        return f("div", x, f("sqrt", base))
    if beta == 0.75:
        root = f("sqrt", base)
        return f("div", x, f("mul", root, f("sqrt", root)))
    return f("div", x, f("pow", base, beta))


def log_softmax(build: Builder, x: Value, axis: int) -> Value:
    return _normalise(build, x, "log_softmax", axis)


def layer_norm(
    build: Builder,
    x: Value,
    scale: Value | None,
    shift: Value | None,
    eps: Value | float,
    axis: int = -1,
) -> Value:
    """Along one axis. The scale and the shift broadcast against x."""
    return scaled(build, _normalise(build, x, "layer", axis, eps), scale, shift)


def rms_norm(
    build: Builder, x: Value, scale: Value | None, eps: Value | float, axis: int = -1
) -> Value:
    return scaled(build, _normalise(build, x, "rms", axis, eps), scale, None)


def _normalise(build: Builder, x: Value, kind: Kind, axis: int, eps: Value | float = 0.0) -> Value:
    if not x.dtype.is_float or not x.rank:
        raise Unsupported(f"no {kind} kernel for {x.dtype.name.lower()} of rank {x.rank}")
    if isinstance(eps, Value):
        epsilon = build.reshape(as_float32(build, eps), ())
        return build.make(Normalise(kind, axis % x.rank, None), x, epsilon)
    return build.make(Normalise(kind, axis % x.rank, float(eps)), x)


def scaled(build: Builder, x: Value, scale: Value | None, shift: Value | None) -> Value:
    terms = [build.expand(as_float32(build, each), x.shape) for each in (scale, shift) if each]
    if not terms:
        return x
    return build.apply("fma" if scale and shift else "mul" if scale else "add", x, *terms)


def as_float32(build: Builder, x: Value) -> Value:
    if not x.dtype.is_float:
        raise Unsupported(f"no norm kernel for {x.dtype.name.lower()}")
    return build.cast(x, DType.F32)
