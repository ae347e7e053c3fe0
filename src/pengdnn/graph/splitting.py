"""How a pass falls into tasks, as sizes that the program works out on every run.

Large batches split by rows: each task takes a tile through every segment, with one fork and join.
A small batch is one tile, and each segment is a phase of its own that splits by units,
unless so much of the work has no units that short tiles are faster.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from pengdnn.graph.schedule import Pass
from pengdnn.graph.steps import Segment
from pengdnn.graph.storage import ITEM_COUNT
from pengdnn.jit.size import (
    Size,
    ceil_div,
    if_less,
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
# A fork and join, where the helper is awake.
_FORK_CYCLES = 3000


@dataclass(frozen=True)
class Grain:
    step: Size
    """A tile's items are a multiple of this, so that only the last tile has ragged rows."""
    most: Size
    """The items that keep a tile in cache."""
    fewest: Size
    """The items that repay a tile of their own."""
    finest: Size
    """The step where each thread has a single tile, and the longest one decides."""


def grain_of(work: Pass, target: Target) -> Grain:
    products = [k for k in work.kernels if isinstance(k, Gemm)]
    if products:
        heaviest = max(products, key=lambda k: typical(k.cycles(target)))
        rows = maximum(_rows_of_an_item(heaviest), 1)
        step, least = ceil_div(target.mr, rows), ceil_div(_LEAST_MICRO_TILES * target.mr, rows)
        # What a tile spends on reading the weights should be no more than a third of its time.
        empty, one = (typical(cycles(work.segments, items, target)) for items in (0, 1))
        fewest = minimum(step, maximum(ceil_div(2 * empty, max(one - empty, 1)), 1))
    else:
        elements = maximum(1, *(_for_items(product(k.out.shape), 1) for k in work.kernels))
        step = least = fewest = ceil_div(_LEAST_ELEMENTS, elements)
    most = maximum(work.items, 1)
    if work.arena.bytes != 0:
        most = maximum(target.l2 // 2 // maximum(work.arena.bytes, 1), least)
    return Grain(step, most, fewest, 1 if products else step)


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


def tiles_of(items: Size, grain: Grain, threads: Size) -> Tiles:
    """At least one, and a number that the threads can share evenly."""
    rounds = ceil_div(ceil_div(items, grain.most), threads)
    count = maximum(minimum(rounds * threads, ceil_div(items, grain.fewest)), 1)
    return Tiles(items, if_less(1, rounds, grain.step, grain.finest), count)


def splits_by_units(work: Pass, tiles: Tiles, grain: Grain, threads: Size, target: Target) -> Size:
    """1 if the batch is too small to keep the threads busy by rows, and units do better. Or 0."""
    by_width: dict[Size, list[Segment]] = defaultdict(list)
    for segment in work.segments:
        by_width[segment.units].append(segment)
    if (widest := maximum(*by_width)) == 1:
        return 0
    row_shares = ceil_div(work.items, 2 * grain.step)
    is_small = if_less(minimum(threads, widest), 2 * row_shares, 0, minimum(work.items, 1))
    if len(work.segments) == 1:
        return is_small

    def shared(segments: Sequence[Segment]) -> Size:
        alone = cycles(segments, work.items, target)
        sharers = maximum(minimum(segments[0].units, threads), 1)
        return minimum(alone, alone // sharers + len(segments) * _FORK_CYCLES)

    by_rows = cycles(work.segments, tiles.capacity, target) + _FORK_CYCLES
    return if_less(by_rows, total(map(shared, by_width.values())), 0, is_small)


def cycles(segments: Sequence[Segment], items: Size, target: Target) -> Size:
    kernels = (kernel for segment in segments for kernel in segment.kernels)
    return _for_items(total(kernel.cycles(target) for kernel in kernels), items)


def _for_items(size: Size, items: Size) -> Size:
    return substitute(size, {ITEM_COUNT.atom: items})
