"""Variances, and the means on which a graph centres its values."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from pengdnn.ir.builder import Builder, Unsupported
from pengdnn.ir.ops.reductions import AlongAxis
from pengdnn.ir.value import Tile, Type, Value, with_size
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import product
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.reductions.moments import Centre, Spread
from pengdnn.kernels.view import View


@dataclass(frozen=True, kw_only=True)
class _Moment(AlongAxis):
    axis: int = 0
    """It stays, with size 1."""

    def infer(self, *operands: Value) -> Type | list[Type]:
        return self.moment_type(*operands)

    def moment_type(self, x: Value) -> Type:
        return Type(DType.F32, with_size(x.shape, self.axis, 1))

    def lines(self, tile: Tile) -> list[View]:
        """The operand, and then each result broadcast to it."""
        x, *outs = (view.move_last(self.axis) for view in (*tile.operands, *tile.outs))
        return [x, *(out.expand(x.shape) for out in outs)]


class Mean(_Moment):
    def lower(self, tile: Tile) -> Iterator[Kernel]:
        x, out = self.lines(tile)
        yield Centre(out, x)


@dataclass(frozen=True)
class Variance(_Moment):
    correction: float
    is_root: bool
    gives_mean: bool = False
    """As a second result."""

    def infer(self, *operands: Value) -> list[Type]:
        return [self.moment_type(*operands)] * (1 + self.gives_mean)

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        x, out, *mean = self.lines(tile)
        yield Spread(out, x, self.correction, self.is_root)
        yield from (Centre(each, x) for each in mean)


def variance(
    build: Builder, x: Value, axes: Collection[int], correction: float, is_root: bool = False
) -> Value:
    """Or its root. It divides by the count less `correction`. The axes stay, with size 1."""
    return _moments(build, Variance(correction, is_root), x, axes)[0]


def variance_and_mean(
    build: Builder, x: Value, axes: Collection[int], correction: float, is_root: bool = False
) -> list[Value]:
    return _moments(build, Variance(correction, is_root, gives_mean=True), x, axes)


def exact_mean(build: Builder, x: Value, axes: Collection[int]) -> Value:
    """Of a constant line, it is that constant to the last bit. The axes stay, with size 1."""
    return _moments(build, Mean(), x, axes)[0]


def _moments(build: Builder, op: _Moment, x: Value, axes: Collection[int]) -> list[Value]:
    """The axes become one, in the place of the last of them."""
    if not x.dtype.is_float:
        raise Unsupported(f"no variance kernel for {x.dtype.name.lower()}")
    before = [a for a in range(max(axes, default=0)) if a not in axes]
    after = [a for a in range(x.rank) if a not in axes and a not in before]
    outer, inner = (tuple(x.shape[a] for a in kept) for kept in (before, after))
    lines = build.transpose(x, [*before, *sorted(axes), *after])
    lines = build.reshape(lines, (*outer, product(x.shape[a] for a in axes), *inner))
    results = build.results(replace(op, axis=len(outer)), lines)
    shape = tuple(1 if a in axes else n for a, n in enumerate(x.shape))
    return [build.reshape(result, shape) for result in results]
