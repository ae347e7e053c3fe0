"""Gives every value a place in memory.

A value that only its own stage reads lives in scratch, one tile at a time. The parts of a concat
and the outputs are written straight to where they are going whenever the strides allow it.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from pengdnn import ir
from pengdnn.ir import Value
from pengdnn.ir.late import late_in
from pengdnn.jit.size import Size, product, round_up
from pengdnn.kernels.view import CACHE_LINE, View, row_major
from pengdnn.schedule.tiling import FIRST_ITEM, ITEM_COUNT, WHOLE, Tiling, Tilings, is_called


@dataclass(frozen=True, eq=False)
class Buffer:
    kind: Literal["argument", "output", "prepared", "shared", "tile", "step", "workspace", "fault"]
    index: int = 0
    bytes: Size = 0
    """Of scratch: all of a shared buffer, and one item's worth of a tile buffer."""


def tile_of(view: View, tiling: Tiling | None) -> View:
    if tiling is None or tiling == WHOLE:
        return view
    rows = view.shape[tiling.axis] // tiling.items
    return view.slice(tiling.axis, FIRST_ITEM * rows, ITEM_COUNT * rows)


class Storage:
    """Views span a value's whole shape. In a tile buffer, only the current tile of them exists."""

    def __init__(
        self, tilings: Tilings, fixed: Mapping[Value, View], is_step: bool = False
    ) -> None:
        """The buffers of a loop's step are placed by the loop."""
        self._tilings, self._is_step = tilings, is_step
        self._homes = dict(fixed)
        self._viewers: dict[Value, list[Value]] = defaultdict(list)
        for value in tilings.of:
            if isinstance(value.op, ir.Reshape):
                self._viewers[value.root].append(value)
        self._read_by_calls = {x.root for v in tilings.of if v.op.IS_CALL for x in v.operands}
        self._late: set[object] = set()
        """Buffers that do not exist in the first round."""
        self._stage_of = {v: index for index, s in enumerate(tilings.stages) for v in s.values}

        # Outputs first, so that they get the first choice of what is written in place.
        for value in sorted(tilings.computed, key=fixed.__contains__)[::-1]:
            if value not in self._homes:
                self._homes[value] = next(v for v in self._layouts(value) if self._fits(value, v))
            if isinstance(value.op, ir.Assembly):
                self._place_parts(value, value.op.slots(self._homes[value], value.operands))

    def view(self, value: Value) -> View:
        view = value.view(self._homes.__getitem__)
        assert view is not None
        return view

    def _place_parts(self, concat: Value, slots: Iterator[View]) -> None:
        tilings, buffer = self._tilings, self._homes[concat].buffer
        assert isinstance(buffer, Buffer)
        self._late |= {buffer} if late_in(concat.shape) else set()
        for part, slot, read in zip(concat.operands, slots, tilings.reads(concat), strict=True):
            stays_in_tile = (
                self._stage_of.get(part.root) == self._stage_of[concat]
                and tilings.is_aligned(part, read)
                and part.root not in tilings.shared
            )
            exists = (
                buffer not in self._late or self._stage_of.get(part.root) == self._stage_of[concat]
            )
            if stays_in_tile or (buffer.kind != "tile" and exists):
                self._place(part, slot)

    def _place(self, value: Value, destination: View) -> None:
        view: View | None = destination
        if isinstance(value.op, ir.Reshape):
            (value,) = value.operands
            view = destination.reshape(value.shape)
        is_free = value.root is value and value not in self._homes and not is_called(value)
        if is_free and value not in self._read_by_calls and view and self._fits(value, view):
            self._homes[value] = view

    def _fits(self, value: Value, view: View) -> bool:
        """Whether all reshapes of the value stay views, and its rows stay contiguous."""
        is_contiguous = value.shape[-1:] in ((), (1,)) or view.strides[-1] == 1
        return is_contiguous and all(v.view(lambda _: view) for v in self._viewers[value])

    def _layouts(self, value: Value) -> Iterator[View]:
        """In order of preference. The last one always fits."""
        tiling, shape, size = self._tilings.of[value], value.shape, value.dtype.itemsize
        whole_bytes = product(shape) * size
        if self._is_step:
            yield value.plain_view(Buffer("step", bytes=whole_bytes))
        elif value not in self._tilings.shared and tiling == WHOLE:
            yield value.plain_view(Buffer("tile", bytes=whole_bytes))
        elif value not in self._tilings.shared:
            inner = shape[: tiling.axis] + shape[tiling.axis + 1 :]
            pitch_is_a_row = product(inner[:-1]) == 1
            for pitch in _padded(product(inner), size), product(inner):
                strides = list(row_major(inner))
                strides.insert(tiling.axis, pitch)
                item = shape[tiling.axis] // tiling.items * pitch
                buffer = Buffer("tile", bytes=item * size)
                if pitch == product(inner) or pitch_is_a_row:
                    yield View(buffer, value.dtype, shape, tuple(strides), -item * FIRST_ITEM)
        yield value.plain_view(Buffer("shared", bytes=whole_bytes))


def _padded(elements: Size, itemsize: int) -> Size:
    """Long rows start on a cache line, and not so far apart that they share cache sets."""
    if not isinstance(elements, int) or elements * itemsize < 4 * CACHE_LINE:
        return elements
    pitch = round_up(elements * itemsize, CACHE_LINE)
    return (pitch + CACHE_LINE * (pitch % 2048 == 0)) // itemsize
