"""Attention that streams over the keys, and so never holds more than a block of scores.

Vectors run along the queries. Keys and values are then read in place, an element at a time, a
softmax needs no sum across lanes, and a head of any depth fills every lane.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import or_

from pengdnn.jit import memory
from pengdnn.jit.code import Code, Comparison, Condition, Pointer, equal, less
from pengdnn.jit.dtypes import DType
from pengdnn.jit.math import exp_below_peak
from pengdnn.jit.size import Size, ceil_div, if_less, minimum, product
from pengdnn.jit.stack import local_array
from pengdnn.jit.vector import Variable, Vec, constant
from pengdnn.kernels.elementwise.mapping import Elementwise
from pengdnn.kernels.formula import Formula
from pengdnn.kernels.kernel import Divisible
from pengdnn.kernels.loops import Spot, even_pieces, indices
from pengdnn.kernels.view import View
from pengdnn.targets import Target

HIDDEN, SURELY_SEEN = -5e8, -1e8
"""Beside a score above the second, one at or below the first has a weight of exactly 0."""
_LOWEST = -(2 - 2**-23) * 2**127
_KEYS_IN_A_BLOCK = 128
"""The order of the sums follows from it, so it is the same for every CPU."""
_MOST_TILE_ROWS = 8  # Each takes a register for its address.
_ROWS_OF_WEIGHTS = _KEYS_IN_A_BLOCK + _MOST_TILE_ROWS


@dataclass(frozen=True)
class Weighting:
    """From a query's and a key's product, as input 0, and from the operands, to a weight."""

    score: Formula
    has_softmax: bool
    after: Formula | None = None
    """Applied to the weights of a softmax. It must be linear in them."""
    is_visible: Formula | None = None
    """Of the operands alone. Where it is false, the score is `HIDDEN`, or the weight is 0."""
    zero_if_hidden: bool = False
    """A query whose scores are all -inf gives zeros, where a softmax gives NaN."""


@dataclass(frozen=True)
class Attend(Divisible):
    """out = weights(queries @ keys.T, operands) @ values, for some of the blocks of queries."""

    out: View
    queries: View
    keys: View
    values: View
    operands: tuple[View, ...]
    """Each is [..., queries, keys]."""
    weighting: Weighting
    workspace: View
    first_block: Size
    last_block: Size

    @staticmethod
    def workspace_words(target: Target, depth: Size, value_depth: Size) -> Size:
        return (depth + _ROWS_OF_WEIGHTS + value_depth) * _vectors(target) * target.lanes

    def units(self, target: Target) -> Size:
        return ceil_div(self.out.shape[-2], _vectors(target) * target.lanes)

    def emit(self, code: Code) -> None:
        lanes, length = code.target.lanes, self.out.shape[-2]
        width = _vectors(code.target) * lanes
        end = code.let(minimum(self.last_block * width, length))
        for index in indices(code, self.out.shape[:-2]):
            views = (self.out, self.queries, self.keys, self.values, *self.operands)
            out, queries, keys, values, *operands = (view.at(index) for view in views)
            for first in code.loop(self.first_block * width, end, width):
                for vectors, count in _fitted(code, length, first, width):
                    own = [view.slice(0, first, count) for view in (out, queries, *operands)]
                    _Block(code, self, vectors, own[0], own[1], keys, values, own[2:]).emit()

    def cycles(self, target: Target) -> Size:
        depths = self.queries.shape[-1] + self.values.shape[-1]
        vectors = product(self.out.shape[:-2]) * ceil_div(self.out.shape[-2], target.lanes)
        each = depths + self.weighting.score.instructions + 16
        return vectors * (self.keys.shape[-2] * each + 8 * depths) // target.fma_pipes


def _vectors(target: Target) -> int:
    """Of queries in a block. Short vectors need more, or each element loaded is used too little."""
    return 2 if target.lanes > 4 else 4


def _fitted(code: Code, length: Size, first: Size, width: int) -> Iterator[tuple[int, Size]]:
    """The vectors and the queries of a block. The last may need only half as many."""
    lanes = code.target.lanes
    if isinstance(length, int):
        rest = length % width
        is_whole = less(first, length - rest) if 0 < rest < length else not rest
        for whole in code.branch(is_whole):
            yield (width // lanes, width) if whole else (-(-rest // lanes), rest)
        return
    count = code.let(minimum(length - first, width))
    for is_wide in code.branch(less(width // 2, count)):
        yield width // lanes // (1 if is_wide else 2), count


@dataclass
class _Block:
    """Some queries of one head. Its three matrices in the workspace have a column for each."""

    code: Code
    kernel: Attend
    vectors: int
    out: View
    queries: View
    keys: View
    values: View
    operands: Sequence[View]

    def __post_init__(self) -> None:
        code, count, lanes = self.code, self.out.shape[0], self.code.target.lanes
        self.weighting, self.width = self.kernel.weighting, self.vectors * lanes
        depths = self.queries.shape[1], _ROWS_OF_WEIGHTS, self.values.shape[1]
        starts = 0, depths[0], depths[0] + depths[1]
        self.turned, self.weights, self.sums = (
            replace(self.kernel.workspace, shape=(depth, count), strides=(self.width, 1)).slice(
                0, start, depth
            )
            for start, depth in zip(starts, depths, strict=True)
        )
        self.peaks, self.totals = ([Variable(code) for _ in range(self.vectors)] for _ in range(2))
        self.is_one_block = less(self.keys.shape[0], _KEYS_IN_A_BLOCK + 1) is True
        # A vector that starts past the last query repeats that one.
        self.firsts = [code.let(minimum(i * lanes, count - 1)) for i in range(self.vectors)]
        self.counts = [code.let(minimum(count - first, lanes)) for first in self.firsts]

    def emit(self) -> None:
        code, length = self.code, self.keys.shape[0]
        Elementwise(self.turned, (self.queries.transpose([1, 0]),)).emit(code)
        if not self.weighting.is_visible:
            self._attend(0, length)
        elif not self.weighting.has_softmax:
            self._attend(*self._visible_keys())
        else:
            self._attend_to_the_visible()
        for _ in code.when(less(0, length) if self.weighting.has_softmax else False):
            self._normalise()
        Elementwise(self.out, (self.sums.transpose([1, 0]),)).emit(code)

    def _attend_to_the_visible(self) -> None:
        """A query that sees no key spreads its weight over the hidden ones, so all are read."""
        code, length, (start, end) = self.code, self.keys.shape[0], self._visible_keys()
        is_due = local_array(code, DType.I64, 1)
        code.store_integer(is_due, 1)
        for attempt in code.loop(0, 2):
            for _ in code.when(equal(code.load_integer(is_due), 1)):
                self._attend(
                    code.let(start * (1 - attempt)), code.let(if_less(attempt, 1, end, length))
                )
                code.store_integer(is_due, 0)
                for _ in code.when(self._any([peak.get() < SURELY_SEEN for peak in self.peaks])):
                    code.store_integer(is_due, if_less(end - start, length, 1, 0))

    def _visible_keys(self) -> tuple[Size, Size]:
        """The least range that holds them. It looks inwards from both ends."""
        code, length, is_visible = self.code, self.keys.shape[0], self.weighting.is_visible
        assert is_visible

        def is_hidden(key: Size) -> Condition:
            loads = [partial(self._input, constant(code, 0), key, i) for i in range(self.vectors)]
            return self._any(is_visible.evaluate(code, loads), "==")

        end = length - code.count_while(length, lambda passed: is_hidden(length - 1 - passed))
        return code.count_while(end, is_hidden), code.let(end)

    def _any(self, flags: Sequence[Vec], operator: str = "!=") -> Condition:
        """Over the lanes that hold a query. With "==", whether none is true."""
        lanes, count = self.code.target.lanes, self.out.shape[0]
        own = (memory.first_lanes(self.code, count - i * lanes) for i in range(self.vectors))
        merged = reduce(or_, (flag & mask for flag, mask in zip(flags, own, strict=True)))
        return Comparison(operator, merged.any_lane(), 0)

    def _input(self, own: Vec, key: Size, vector: int, index: int) -> Vec:
        spot = Spot(self.code, (self.firsts[vector], key), 0, self.counts[vector])
        return spot.load(self.operands[index - 1]) if index else own

    def _attend(self, start: Size, end: Size) -> None:
        code = self.code
        for peak, total in zip(self.peaks, self.totals, strict=True):
            peak.set(constant(code, _LOWEST))
            total.set(constant(code, 0.0))
        if self.is_one_block:
            self._take(start, code.let(end - start))
            return
        for row in code.loop(0, self.sums.shape[0]):
            self._store(self.sums, row, [constant(code, 0.0)] * self.vectors)
        for first in code.loop(start, end, _KEYS_IN_A_BLOCK):
            self._take(first, code.let(minimum(end - first, _KEYS_IN_A_BLOCK)))

    def _take(self, first: Size, count: Size) -> None:
        self._multiply_by_keys(first, count)
        self._mix(first, count, self._weigh(first, count))

    def _multiply_by_keys(self, first: Size, count: Size) -> None:
        """Of an unknown count, the last tile repeats the last key in rows that are never read."""
        code, zeros = self.code, [constant(self.code, 0.0)] * self.vectors
        for top, rows in self._tiles(count):
            keys = (
                top + i if isinstance(count, int) else minimum(top + i, count - 1)
                for i in range(rows)
            )
            starts = [code.pin(self.keys.pointer(code, [first + key])) for key in keys]
            depth, step = self.keys.shape[1], self.keys.strides[1]
            tile = self._tile(starts, step, self.turned, depth, lambda _: zeros)
            for i, scores in enumerate(tile):
                self._store(self.weights, top + i, scores)

    def _weigh(self, first: Size, count: Size) -> list[Vec] | None:
        """Turns the products into weights. It gives the factors of the earlier blocks' sums."""
        code, weighting = self.code, self.weighting

        def evaluated(formula: Formula, own: Sequence[Vec], key: Size) -> list[Vec]:
            loads = [partial(self._input, x, first + key, i) for i, x in enumerate(own)]
            return formula.evaluate(code, loads)

        earlier = [peak.get() for peak in self.peaks]
        for key in code.loop(0, count):
            scores = evaluated(weighting.score, self._load(self.weights, key), key)
            self._store(self.weights, key, scores)
            for peak, score in zip(self.peaks, scores, strict=True):
                peak.set((score > peak.get()).select(score, peak.get()))  # NaN shows in the total.
        if not weighting.has_softmax:
            return None
        peaks = [peak.get() for peak in self.peaks]
        factors = [exp_below_peak(old - new) for old, new in zip(earlier, peaks, strict=True)]
        parts = [Variable(code) for _ in peaks]
        for part in parts:
            part.set(constant(code, 0.0))
        for key in code.loop(0, count):
            gaps = (x - peak for x, peak in zip(self._load(self.weights, key), peaks, strict=True))
            weights = code.interleaved(partial(exp_below_peak, gap) for gap in list(gaps))
            for part, weight in zip(parts, weights, strict=True):
                part.set(part.get() + weight)
            weights = evaluated(weighting.after, weights, key) if weighting.after else weights
            self._store(self.weights, key, weights)
        for total, factor, part in zip(self.totals, factors, parts, strict=True):
            total.set(part.get() if self.is_one_block else total.get().fma(factor, part.get()))
        return factors

    def _mix(self, first: Size, count: Size, factors: Sequence[Vec] | None) -> None:
        code = self.code

        def earlier(top: Size, row: int) -> list[Vec]:
            if self.is_one_block:
                return [constant(code, 0.0)] * self.vectors
            sums = self._load(self.sums, top + row)
            return (
                [x * factor for x, factor in zip(sums, factors, strict=True)] if factors else sums
            )

        assert isinstance(self.values.shape[1], int)
        for top, rows in self._tiles(self.values.shape[1]):
            origin = code.pin(self.values.pointer(code, [first, top]))
            starts = [origin + i * self.values.strides[1] for i in range(rows)]
            step = self.values.strides[0]
            tile = self._tile(starts, step, self.weights, count, partial(earlier, top))
            for i, sums in enumerate(tile):
                self._store(self.sums, top + i, sums)

    def _normalise(self) -> None:
        totals = [total.get() for total in self.totals]
        scales = [1.0 / total for total in totals]
        if self.weighting.zero_if_hidden:
            scales = [scale.compare("==", math.inf).select(0.0, scale) for scale in scales]
        for row in self.code.loop(0, self.sums.shape[0]):
            pairs = zip(self._load(self.sums, row), scales, strict=True)
            self._store(self.sums, row, [x * scale for x, scale in pairs])

    def _tiles(self, count: Size) -> Iterator[tuple[Size, int]]:
        """Each one's first row and height. Low tiles have too few sums to hide an FMA's latency."""
        code = self.code
        most = min((code.target.registers - self.vectors - 2) // self.vectors, _MOST_TILE_ROWS)
        if isinstance(count, int):
            return even_pieces(code, count, most)
        return ((top, most) for top in code.loop(0, count, most))

    def _tile(
        self,
        rows: Sequence[Pointer],
        step: Size,
        columns: View,
        depth: Size,
        start: Callable[[int], Sequence[Vec]],
    ) -> list[list[Vec]]:
        """start(i) plus the sum over k of rows[i][k * step] * columns[k]."""
        code = self.code
        sums = [[Variable(code) for _ in range(self.vectors)] for _ in rows]
        for i, line in enumerate(sums):
            for total, value in zip(line, start(i), strict=True):
                total.set(value)
        for k in code.loop(0, depth):
            vectors = self._load(columns, k)
            for row, line in zip(rows, sums, strict=True):
                element = memory.load(code, row + k * step, stride=0)
                for total, vector in zip(line, vectors, strict=True):
                    total.set(vector.fma(element, total.get()))
        return [[total.get() for total in line] for line in sums]

    def _load(self, matrix: View, row: Size) -> list[Vec]:
        start, lanes = matrix.pointer(self.code, [row]), self.code.target.lanes
        return [memory.load(self.code, start + i * lanes) for i in range(self.vectors)]

    def _store(self, matrix: View, row: Size, vectors: Sequence[Vec]) -> None:
        for i, vector in enumerate(vectors):
            memory.store(matrix.pointer(self.code, [row, i * self.code.target.lanes]), vector)
