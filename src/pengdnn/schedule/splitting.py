"""How a stage falls into tasks, as sizes that the program works out on every run.

Large batches split by rows: each task takes a tile through every segment, with one fork and join.
A small batch is one tile, and each segment is a phase of its own that splits by units,
unless so much of the work has no units that short tiles are faster.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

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
from pengdnn.kernels.gemm.either import Either
from pengdnn.kernels.reductions.best import Best
from pengdnn.kernels.sequences.prefixes import OverPrefixes
from pengdnn.kernels.sequences.steps import Steps
from pengdnn.schedule.segments import Segment
from pengdnn.schedule.stages import LoweredStage
from pengdnn.schedule.tiling import ITEM_COUNT
from pengdnn.targets import Target, Tuning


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
    shortest: Size
    """The items that repay a tile which is only there to balance the threads."""
    tuning: Tuning


def grain_of(work: LoweredStage, target: Target) -> Grain:
    kernels = (k.wide if isinstance(k, Either) else k for k in work.kernels)
    products = [k for k in kernels if isinstance(k, Gemm)]
    empty, one = (typical(cycles(work.segments, items, target)) for items in (0, 1))
    each = max(one - empty, 1)
    step: Size
    least: Size
    if any(isinstance(kernel, Steps | Best) for kernel in work.kernels):
        # Each of their rows is one of a product's, however long its sequence is.
        step, least = target.mr, target.tuning.least_micro_tiles * target.mr
        fewest = minimum(step, maximum(ceil_div(2 * empty, each), 1))
    elif any(isinstance(kernel, OverPrefixes) for kernel in work.kernels):
        step = least = fewest = 1
    elif products:
        heaviest = max(products, key=lambda k: typical(k.cycles(target)))
        rows = maximum(_rows_of_an_item(heaviest), 1)
        step, least = (
            ceil_div(target.mr, rows),
            ceil_div(target.tuning.least_micro_tiles * target.mr, rows),
        )
        # What a tile spends on reading the weights should be no more than a third of its time.
        fewest = minimum(step, maximum(ceil_div(2 * empty, each), 1))
    else:
        elements = maximum(1, *(_for_items(product(k.out.shape), 1) for k in work.kernels))
        step = least = fewest = ceil_div(target.tuning.least_tile_elements, elements)
    most = maximum(work.items, 1)
    if work.arena.bytes != 0:
        most = maximum(target.l2 // 2 // maximum(work.arena.bytes, 1), least)
    shortest = ceil_div(max(3 * empty, target.tuning.fork_cycles), each)
    return Grain(step, most, fewest, 1 if products else step, shortest, target.tuning)


def _rows_of_an_item(gemm: Gemm) -> Size:
    """Where the items are rows of a stack of products, a tile needs enough of them for each."""
    *stack, rows, _ = gemm.out.shape
    is_stacked = gemm.b.rank > 2 and _for_items(rows, 1) != rows
    return _for_items(rows if is_stacked else product(stack) * rows, 1)


@dataclass(frozen=True)
class Tiles:
    """Consecutive runs of a stage's items: `even` tiles that differ by one step at most, and then
    `tail` tiles of `short` items."""

    items: Size
    step: Size
    even: Size
    tail: Size = 0
    short: Size = 0

    @property
    def count(self) -> Size:
        return self.even + self.tail

    def first_item(self, tile: Size) -> Size:
        before = minimum(tile * self._steps // self.even * self.step, self._even_items)
        return before + maximum(tile - self.even, 0) * self.short

    @property
    def capacity(self) -> Size:
        longest = minimum(ceil_div(self._steps, self.even) * self.step, self._even_items)
        return maximum(longest, self.short, 1)

    @property
    def _even_items(self) -> Size:
        return self.items - self.tail * self.short

    @property
    def _steps(self) -> Size:
        return ceil_div(self._even_items, self.step)


def tiles_of(
    items: Size, grain: Grain, threads: Size, define: Callable[[Size], Size] = lambda size: size
) -> Tiles:
    """At least one, and a number that the threads can share evenly. `define` names a size."""
    short = define(_short_tile(items, grain, threads))
    tail = define(grain.tuning.short_tiles * threads * minimum(short, 1))
    rest = items - tail * short
    rounds = define(ceil_div(ceil_div(rest, grain.most), threads))
    even = maximum(minimum(rounds * threads, ceil_div(rest, grain.fewest)), 1)
    step = if_less(1, rounds, grain.step, grain.finest)
    return Tiles(items, define(step), define(even), tail, short)


def _short_tile(items: Size, grain: Grain, threads: Size) -> Size:
    """A thread may start late, or share its core. Short tiles let the others make up for it.

    0 where they would not repay their cost, or all tiles are about as short.
    """
    short = items // threads // (grain.tuning.short_tiles_in_share * grain.step) * grain.step
    helps = if_less(1, threads, if_less(2 * short, grain.most, short, 0), 0)
    return if_less(short, grain.shortest, 0, helps)


def splits_by_units(
    work: LoweredStage, tiles: Tiles, grain: Grain, threads: Size, target: Target
) -> Size:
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
        return minimum(alone, alone // sharers + len(segments) * target.tuning.fork_cycles)

    by_rows = cycles(work.segments, tiles.capacity, target) + target.tuning.fork_cycles
    return if_less(by_rows, total(map(shared, by_width.values())), 0, is_small)


def cycles(segments: Sequence[Segment], items: Size, target: Target) -> Size:
    kernels = (kernel for segment in segments for kernel in segment.kernels)
    return _for_items(total(kernel.cycles(target) for kernel in kernels), items)


def _for_items(size: Size, items: Size) -> Size:
    return substitute(size, {ITEM_COUNT.atom: items})
