"""Layer norm, RMS norm and log-softmax. They take any float type and give f32.

Scale, shift and whatever elementwise work follows become post-ops of the norm's last pass.
`eps` is a number, or a value with one element.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from pengdnn.ir.builder import Builder, Unsupported
from pengdnn.ir.ops.elementwise import TakesPostOps
from pengdnn.ir.value import Axes, Tile, Type, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size
from pengdnn.kernels.kernel import Kernel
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
