"""Writes the tasks that the driver calls, and the segments through which they call kernels."""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby

from llvmlite import ir

from pengdnn.codegen.slots import Slots
from pengdnn.codegen.tables import LEAST_ROWS, looked_up
from pengdnn.jit.code import I64, POINTER, Code, Module, Pointer, within
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, maximum, minimum
from pengdnn.kernels.kernel import FIRST_UNIT, LAST_UNIT, Invocation, Kernel
from pengdnn.schedule.scratch import Place
from pengdnn.schedule.segments import Segment
from pengdnn.schedule.splitting import Tiles
from pengdnn.schedule.stages import LoweredStage, Schedule
from pengdnn.schedule.storage import Buffer
from pengdnn.schedule.tiling import FIRST_ITEM, ITEM_COUNT

_BYTE = DType.U8
_OWN_MEMORY = {"tile": 2, "workspace": 3, "fault": 4}
"""By kind of buffer: the parameter of a segment that points to it."""
_SEGMENT_SIZES = (FIRST_ITEM, ITEM_COUNT, FIRST_UNIT, LAST_UNIT)


class TaskWriter:
    def __init__(self, module: Module, schedule: Schedule, slots: Slots) -> None:
        self.module, self.schedule, self.slots = module, schedule, slots
        self._shared = {
            buffer: (number, place)
            for number, each in enumerate(schedule.rounds)
            for buffer, place in each.shared.places(slots.define).items()
        }

    def located(self, buffer: object) -> tuple[int, Place]:
        """Of a buffer that is no thread's own: its number in the run, and its place in that."""
        assert isinstance(buffer, Buffer)
        index, place = self._shared.get(buffer, (buffer.index, Place(0, 0, 0)))
        return self.schedule.buffer_number(buffer.kind, index), place

    def segments(self, work: LoweredStage, capacity: Size) -> list[ir.Function]:
        """`capacity` is the number of items that the tile buffers have room for."""
        places = work.arena.places(self.slots.define)
        in_tile = {buffer: place.offset * capacity for buffer, place in places.items()}
        return [self._segment(segment, in_tile) for segment in work.segments]

    def _segment(self, segment: Segment, in_tile: Mapping[Buffer, Size]) -> ir.Function:
        code = self.module.function("segment", [POINTER] * 5 + [I64] * len(_SEGMENT_SIZES))
        _, sizes, _, _, _, *numbers = code.function.args
        code.stored, slots = self.slots.stored_at(sizes), Pointer(sizes, DType.I64)
        for name, number in zip(_SEGMENT_SIZES, numbers, strict=True):
            code.bind(name.atom, number)

        unit = 0
        for (_, bases), run in groupby(map(Invocation.of, segment.kernels), _likeness):
            calls = list(run)
            function = calls[0].function(self.module)
            rows = [self._numbers(call, in_tile) for call in calls]
            if len(rows) >= LEAST_ROWS:
                first, end = FIRST_UNIT - unit, LAST_UNIT - unit
                span = (maximum(first, 0), minimum(end, len(rows)))
                for index in code.loop(*span if segment.is_independent else (0, len(rows))):
                    row = looked_up(code, rows, index, self.slots.slot_of, slots)
                    self._invoke(code, function, bases, row)
            for own, row in enumerate(rows, unit) if len(rows) < LEAST_ROWS else ():
                is_due = within(own - FIRST_UNIT, LAST_UNIT - FIRST_UNIT)
                for _ in code.when(is_due if segment.is_independent else True, likely=True):
                    self._invoke(code, function, bases, row)
            unit += len(rows)
        return code.finish()

    def _numbers(self, call: Invocation, in_tile: Mapping[Buffer, Size]) -> list[Size]:
        """A buffer's number and an offset in bytes for each view, and then the sizes."""
        numbers: list[Size] = []
        for view in call.views:
            assert isinstance(view.buffer, Buffer)
            number, offset = 0, in_tile.get(view.buffer, 0)
            if view.buffer.kind not in _OWN_MEMORY:
                number, place = self.located(view.buffer)
                offset = place.offset
            numbers += number, offset + view.offset * view.dtype.itemsize
        return numbers + call.sizes

    def _invoke(
        self, code: Code, function: ir.Function, bases: Sequence[int | None], row: Sequence[Size]
    ) -> None:
        arguments = []
        for base, number, offset in zip(bases, row[::2], row[1::2], strict=False):
            start = Pointer(code.function.args[base], _BYTE) if base else _buffer(code, number)
            arguments.append(code.address(start + offset))
        code.ir.call(function, [*arguments, *map(code.integer, row[2 * len(bases) :])])

    def by_rows(self, work: LoweredStage, functions: Sequence[ir.Function], tiles: Tiles) -> str:
        """Task i takes tile i through every segment, in its thread's own scratch."""

        def body(code: Code, index: Size, scratch: Pointer) -> None:
            first = code.let(tiles.first_item(index))
            count = code.let(tiles.first_item(index + 1) - first)
            for function, segment in zip(functions, work.segments, strict=True):
                tile = scratch + work.workspace_bytes
                self._call(code, function, tile, (first, count, 0, segment.units))

        return self._task(body)

    def by_units(
        self, work: LoweredStage, function: ir.Function, units: Size, tasks: Size, round: int
    ) -> str:
        """Task i runs its share of a segment on the only tile, which ends the round's scratch."""
        start = self.slots.define(self.schedule.rounds[round].shared.bytes)

        def body(code: Code, index: Size, scratch: Pointer) -> None:
            tile = _buffer(code, self.schedule.buffer_number("shared", round)) + start
            share = index * units // tasks, (index + 1) * units // tasks
            self._call(code, function, tile, (0, work.items, *share))

        return self._task(body)

    def _task(self, body: Callable[[Code, Size, Pointer], None]) -> str:
        code = self.module.function(
            "task", [POINTER, POINTER, I64, POINTER, POINTER], exported=True
        )
        _, sizes, index, scratch, _ = code.function.args
        code.stored = self.slots.stored_at(sizes)
        body(code, code.named(index), Pointer(scratch, _BYTE))
        return str(code.finish().name)

    @staticmethod
    def _call(code: Code, segment: ir.Function, tile: Pointer, numbers: Sequence[Size]) -> None:
        buffers, sizes, _, scratch, fault = code.function.args
        pointers = buffers, sizes, code.address(tile), scratch, fault
        code.ir.call(segment, [*pointers, *map(code.integer, numbers)])


def _buffer(code: Code, number: Size) -> Pointer:
    entry = code.address(Pointer(code.function.args[0], DType.I64, number))
    return Pointer(code.ir.load(entry, typ=POINTER), _BYTE)


def _likeness(call: Invocation) -> tuple[Kernel, list[int | None]]:
    kinds = (view.buffer.kind for view in call.views if isinstance(view.buffer, Buffer))
    return call.general, list(map(_OWN_MEMORY.get, kinds))
