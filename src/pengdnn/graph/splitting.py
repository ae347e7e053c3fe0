"""How a pass falls into tasks, as sizes that the program works out on every run.

Large batches split by rows: each task takes a tile through every segment, with one fork and join.
A small batch is one tile, and each segment is a phase of its own that splits by units.
"""

from dataclasses import dataclass

from pengdnn.graph.schedule import Pass
from pengdnn.graph.steps import Segment
from pengdnn.graph.storage import ITEM_COUNT
from pengdnn.jit.size import (
    Size,
    ceil_div,
    maximum,
    minimum,
    product,
    substitute,
    total,
    typical,
)
from pengdnn.kernels.gemm import Gemm
from pengdnn.targets import Target

# Below this, a tile's rows no longer pay for streaming the weights past them. Measured on Zen 3.
_LEAST_MICRO_TILES = 8
# Fewer elements than this would leave elementwise kernels mostly in their tails.
_LEAST_ELEMENTS = 64


@dataclass(frozen=True)
class Grain:
    step: Size
    """A tile's items are a multiple of this, so that only the last tile has ragged rows."""
    most: Size
    """The items that keep a tile in cache."""


def grain_of(work: Pass, target: Target) -> Grain:
    products = [k for k in work.kernels if isinstance(k, Gemm)]
    if products:
        heaviest = max(products, key=lambda k: typical(k.cycles(target)))
        rows = _rows_of_an_item(heaviest)
        step = ceil_div(target.mr, maximum(rows, 1))
        least = ceil_div(_LEAST_MICRO_TILES * target.mr, maximum(rows, 1))
    else:
        elements = maximum(1, *(_for_items(product(k.out.shape), 1) for k in work.kernels))
        step = least = ceil_div(_LEAST_ELEMENTS, elements)
    if work.arena.bytes == 0:
        return Grain(step, maximum(work.items, 1))
    return Grain(
        step,
        maximum(target.l2 // 2 // maximum(work.arena.bytes, 1), least),
    )


def _rows_of_an_item(gemm: Gemm) -> Size:
    """Where the items are rows of a stack of products, a tile needs enough of them for each."""
    *stack, rows, _ = gemm.out.shape
    is_stacked = gemm.b.rank > 2 and _for_items(rows, 1) != rows
    return _for_items(rows if is_stacked else product(stack) * rows, 1)


@dataclass(frozen=True)
class Tiles:
    """Consecutive runs of a pass's items, which differ by one step at most."""

    items: Size
    step: Size
    count: Size

    def first_item(self, tile: Size) -> Size:
        steps = ceil_div(self.items, self.step)
        return minimum(tile * steps // self.count * self.step, self.items)

    @property
    def capacity(self) -> Size:
        steps = ceil_div(ceil_div(self.items, self.step), self.count)
        return maximum(minimum(steps * self.step, self.items), 1)


def tile_count(items: Size, grain: Grain, threads: Size) -> Size:
    """At least one, and a number that the threads can share evenly."""
    rounds = ceil_div(ceil_div(items, grain.most), threads)
    return maximum(minimum(rounds * threads, ceil_div(items, grain.step)), 1)


def cycles(segments: tuple[Segment, ...], items: Size, target: Target) -> Size:
    kernels = (kernel for segment in segments for kernel in segment.kernels)
    return _for_items(total(kernel.cycles(target) for kernel in kernels), items)


def _for_items(size: Size, items: Size) -> Size:
    return substitute(size, {ITEM_COUNT.atom: items})
