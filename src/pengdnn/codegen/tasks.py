"""Writes the tasks that the driver calls, and the segments through which they call kernels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from llvmlite import ir

from pengdnn.codegen.slots import Slots
from pengdnn.jit.code import I64, POINTER, Code, Module, Pointer, within
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size
from pengdnn.kernels.kernel import FIRST_UNIT, LAST_UNIT, call
from pengdnn.kernels.view import View
from pengdnn.schedule.segments import Segment
from pengdnn.schedule.splitting import Tiles
from pengdnn.schedule.stages import LoweredStage, Schedule
from pengdnn.schedule.storage import Buffer
from pengdnn.schedule.tiling import FIRST_ITEM, ITEM_COUNT

_BYTE = DType.U8
_SEGMENT_SIZES = (FIRST_ITEM, ITEM_COUNT, FIRST_UNIT, LAST_UNIT)


@dataclass
class TaskWriter:
    module: Module
    schedule: Schedule
    slots: Slots

    def segment(self, segment: Segment, work: LoweredStage, capacity: Size) -> ir.Function:
        """`capacity` is the number of items that the tile buffers have room for."""
        code = self.module.function("segment", [POINTER] * 5 + [I64] * len(_SEGMENT_SIZES))
        buffers, sizes, tile, workspace, fault, *numbers = code.function.args
        code.stored = self.slots.stored_at(sizes)
        for name, number in zip(_SEGMENT_SIZES, numbers, strict=True):
            code.bind(name.atom, number)

        def address_of(view: View) -> ir.Value:
            buffer = view.buffer
            assert isinstance(buffer, Buffer)
            match buffer.kind:
                case "workspace" | "fault":
                    base = workspace if buffer.kind == "workspace" else fault
                case "tile":
                    base = code.address(Pointer(tile, _BYTE, work.arena.offsets[buffer] * capacity))
                case "shared":
                    offset = self.schedule.shared.offsets[buffer]
                    base = code.address(self._buffer(code, buffers, "shared") + offset)
                case _:
                    base = self._buffer(code, buffers, buffer.kind, buffer.index).base
            return code.address(Pointer(base, view.dtype, view.offset))

        if segment.is_independent:
            for unit, kernel in enumerate(segment.kernels):
                for _ in code.when(within(unit - FIRST_UNIT, LAST_UNIT - FIRST_UNIT), likely=True):
                    call(code, kernel, address_of)
        else:
            for kernel in segment.kernels:
                call(code, kernel, address_of)
        return code.finish()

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
        self, work: LoweredStage, function: ir.Function, units: Size, tasks: Size, at: Size
    ) -> str:
        """Task i runs its share of a segment on the only tile, which is `at` in shared scratch."""

        def body(code: Code, index: Size, scratch: Pointer) -> None:
            tile = self._buffer(code, code.function.args[0], "shared") + at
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

    def _buffer(self, code: Code, buffers: ir.Value, kind: str, index: int = 0) -> Pointer:
        graph = self.schedule.graph
        counts = len(graph.inputs), len(graph.outputs), len(self.schedule.preparations)
        before = sum(counts[: ("argument", "output", "prepared", "shared").index(kind)])
        entry = code.address(Pointer(buffers, DType.I64, before + index))
        return Pointer(code.ir.load(entry, typ=POINTER), _BYTE)
