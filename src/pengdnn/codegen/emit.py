"""From a schedule to LLVM source and the description that goes with it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from pengdnn import ir
from pengdnn.codegen.slots import THREADS, Slots
from pengdnn.codegen.tasks import TaskWriter
from pengdnn.ir import Check
from pengdnn.jit import program
from pengdnn.jit.code import Module
from pengdnn.jit.dot import extensions_of
from pengdnn.jit.size import Size, if_less, maximum, minimum
from pengdnn.schedule.splitting import Tiles, cycles, grain_of, splits_by_units, tiles_of
from pengdnn.schedule.stages import LoweredStage, Preparation, Schedule, buffers_of
from pengdnn.targets import Target


@dataclass(frozen=True)
class Emitted:
    source: str
    description: program.Description
    """Each entry point is still a position in `entries`."""
    entries: list[str]

    def located(self, offsets: dict[str, int]) -> program.Description:
        at, d = [offsets[name] for name in self.entries], self.description
        return replace(
            d,
            plan_entry=at[d.plan_entry],
            preparations=[replace(p, entry=at[p.entry]) for p in d.preparations],
            phases=[replace(p, entry=at[p.entry]) for p in d.phases],
        )


def emit(schedule: Schedule, target: Target) -> Emitted:
    return _Emitter(schedule, target).emit()


class _Emitter:
    def __init__(self, schedule: Schedule, target: Target) -> None:
        self.schedule, self.target = schedule, target
        self.module, self.slots = Module(target), Slots()
        self.writer = TaskWriter(self.module, schedule, self.slots)
        self.checks = list(schedule.graph.checks)
        self.entries: list[str] = []
        self.thread_bytes: list[Size] = [0]
        self.lone_tile_bytes: list[Size] = [0]

    def emit(self) -> Emitted:
        schedule, target, word = self.schedule, self.target, self.slots.word
        arguments = list(self._arguments())
        outputs = [
            program.Output(value.dtype, list(map(word, value.shape)), output.name)
            for value, output in zip(schedule.graph.outputs, schedule.graph.declared, strict=True)
        ]
        checks = [
            program.Check(c.message, word(c.actual), word(c.expected), c.may_be_one)
            for c in self.checks
        ]
        preparations = list(map(self._preparation, schedule.preparations))
        phases = [phase for work in schedule.stages for phase in self._phases(work)]
        description = program.Description(
            target=target,
            extensions=list(extensions_of(self.module.ir)),
            shared_bytes=word(schedule.shared.bytes + maximum(*self.lone_tile_bytes)),
            scratch_bytes=word(maximum(*self.thread_bytes)),
            size_count=len(self.slots),
            plan_entry=self._entry(self.slots.emit_plan(self.module)),
            arguments=arguments,
            outputs=outputs,
            checks=checks,
            preparations=preparations,
            phases=phases,
            guards=schedule.guards,
        )
        return Emitted(str(self.module.ir), description, self.entries)

    def _entry(self, name: str) -> int:
        self.entries.append(name)
        return len(self.entries) - 1

    def _arguments(self) -> Iterator[program.Argument]:
        kernels = [kernel for work in self.schedule.stages for kernel in work.kernels]
        read = {buffer.index for buffer in buffers_of(kernels, "argument")}
        for index, value in enumerate(self.schedule.graph.inputs):
            assert isinstance(value.op, ir.Input)
            dims = list(map(self.slots.bound, value.shape))
            message = f"a size of {value.op.name} does not fit the other inputs"
            self.checks += [
                Check(message, dim, size)
                for dim, size in zip(dims, value.shape, strict=True)
                if dim != size
            ]
            strides = list(map(self.slots.bound, value.op.strides or ()))
            yield program.Argument(
                value.op.name,
                value.dtype,
                index in read,
                list(map(self.slots.word, dims)),
                list(map(self.slots.word, strides)),
                value.op.is_weight,
            )

    def _preparation(self, preparation: Preparation) -> program.Preparation:
        work = preparation.work
        functions = [self.writer.segment(segment, work, 1) for segment in work.segments]
        return program.Preparation(
            preparation.key,
            preparation.sources,
            self.slots.word(preparation.bytes),
            self.slots.word(work.workspace_bytes + work.arena.bytes),
            self._entry(self.writer.by_rows(work, functions, Tiles(1, 1, 1))),
        )

    def _phases(self, work: LoweredStage) -> Iterator[program.Phase]:
        """Both ways to split the stage. On any run, the phases of one of them have no tasks."""
        define, word, items = self.slots.define, self.slots.word, work.items
        grain = grain_of(work, self.target)
        tiles = Tiles(1, 1, 1) if items == 1 else tiles_of(items, grain, THREADS, define)
        by_units = define(splits_by_units(work, tiles, grain, THREADS, self.target))
        even, tail = if_less(0, by_units, 1, tiles.even), if_less(0, by_units, 0, tiles.tail)
        tiles = replace(tiles, even=define(even), tail=define(tail))
        capacity = define(tiles.capacity)
        self.thread_bytes.append(work.workspace_bytes + work.arena.bytes * capacity)
        self.lone_tile_bytes.append(work.arena.bytes * capacity * by_units)

        functions = [self.writer.segment(segment, work, capacity) for segment in work.segments]
        yield program.Phase(
            self._entry(self.writer.by_rows(work, functions, tiles)),
            word(minimum(tiles.count, items) * (1 - by_units)),
            word(cycles(work.segments, items, self.target)),
        )
        for segment, function in zip(work.segments, functions, strict=True) if by_units else ():
            tasks = define(minimum(segment.units, THREADS) * by_units)
            at = self.schedule.shared.bytes
            yield program.Phase(
                self._entry(self.writer.by_units(work, function, segment.units, tasks, at)),
                word(tasks),
                word(cycles((segment,), items, self.target)),
            )
