"""The norms and log-softmax. They take any float type and give f32.

Scale, shift and whatever elementwise work follows become post-ops of the norm's last pass.
`eps` is a number, or a value with one element.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from pengdnn.ir.builder import Builder, Unsupported
from pengdnn.ir.ops.elementwise import TakesPostOps
from pengdnn.ir.value import Axes, Tile, Type, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size, exact_quotient, product
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.reductions.norm import Kind, Norm


@dataclass(frozen=True)
class Normalise(TakesPostOps):
    """It takes x, and then a scalar epsilon if `epsilon` is None."""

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
    return _scaled(build, _normalise(build, x, "layer", axis, eps), scale, shift)


def rms_norm(
    build: Builder, x: Value, scale: Value | None, eps: Value | float, axis: int = -1
) -> Value:
    return _scaled(build, _normalise(build, x, "rms", axis, eps), scale, None)


def group_norm(
    build: Builder,
    x: Value,
    groups: int,
    scale: Value | None,
    shift: Value | None,
    eps: Value | float,
    axis: int = 1,
) -> Value:
    """Over all but the first axis, for each group of the channels along `axis`.

    The scale and the shift have one entry for each channel.
    """
    axis %= x.rank
    members = exact_quotient(x.shape[axis], groups)
    if members is None or axis == 0:
        raise Unsupported(f"axis {axis} of {x} does not fall into {groups} groups of channels")
    batch, before, after = x.shape[0], product(x.shape[1:axis]), product(x.shape[axis + 1 :])
    if before != 1:
        # A group is no line of memory, so its statistics are built up an axis at a time.
        grouped = build.reshape(_floats(build, x), (batch, before, groups, members * after))

        def mean(terms: Value) -> Value:
            flat = build.reshape(terms, (batch, before, groups * members * after))
            columns = build.reduce("mean", flat, 1)
            return build.reduce("mean", build.reshape(columns, (batch, 1, *terms.shape[2:])), 3)

        # The second step takes out the first mean's rounding, so a constant group gives zeros.
        centred = build.apply("sub", grouped, mean(grouped))
        centred = build.apply("sub", centred, mean(centred))
        variance = build.apply("add", mean(build.apply("square", centred)), eps)
        y = build.apply("mul", centred, build.apply("rsqrt", variance))
    else:
        y = _normalise(build, build.reshape(x, (batch, groups, members * after)), "layer", 2, eps)
    if after == 1:
        terms = (each and build.reshape(each, (groups, members)) for each in (scale, shift))
        return build.reshape(_scaled(build, y, *terms), x.shape)
    terms = (each and _along(build, each, x.shape, axis) for each in (scale, shift))
    return _scaled(build, build.reshape(y, x.shape), *terms)


def batch_norm(
    build: Builder,
    x: Value,
    mean: Value,
    variance: Value,
    scale: Value | None,
    shift: Value | None,
    eps: Value | float,
    axis: int = 1,
) -> Value:
    """With given statistics. All but x have one entry for each channel along `axis`."""
    axis %= x.rank
    factor = build.apply("rsqrt", build.apply("add", _floats(build, variance), eps))
    factor = _scaled(build, factor, scale, None)
    centred = build.apply("sub", _floats(build, x), _along(build, mean, x.shape, axis))
    terms = (each and _along(build, each, x.shape, axis) for each in (factor, shift))
    return _scaled(build, centred, *terms)


def _normalise(build: Builder, x: Value, kind: Kind, axis: int, eps: Value | float = 0.0) -> Value:
    if not x.dtype.is_float or not x.rank:
        raise Unsupported(f"no {kind} kernel for {x.dtype.name.lower()} of rank {x.rank}")
    if isinstance(eps, Value):
        epsilon = build.reshape(_floats(build, eps), ())
        return build.make(Normalise(kind, axis % x.rank, None), x, epsilon)
    return build.make(Normalise(kind, axis % x.rank, float(eps)), x)


def _scaled(build: Builder, x: Value, scale: Value | None, shift: Value | None) -> Value:
    terms = [build.expand(_floats(build, each), x.shape) for each in (scale, shift) if each]
    if not terms:
        return x
    return build.apply("fma" if scale and shift else "mul" if scale else "add", x, *terms)


def _along(build: Builder, vector: Value, shape: Shape, axis: int) -> Value:
    vector = build.assume(_floats(build, vector), (shape[axis],), "the channel counts differ")
    return build.reshape(vector, (shape[axis], *(1,) * (len(shape) - axis - 1)))


def _floats(build: Builder, x: Value) -> Value:
    if not x.dtype.is_float:
        raise Unsupported(f"no norm kernel for {x.dtype.name.lower()}")
    return build.cast(x, DType.F32)
