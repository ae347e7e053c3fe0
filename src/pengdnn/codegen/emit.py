"""From a schedule to LLVM source and the description that goes with it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from pengdnn import ir
from pengdnn.codegen.slots import THREADS, Slots
from pengdnn.codegen.tasks import TaskWriter
from pengdnn.ir import Check
from pengdnn.ir.late import late_in
from pengdnn.jit import program
from pengdnn.jit.code import Module
from pengdnn.jit.dot import extensions_of
from pengdnn.jit.size import Atom, Size, ceil_div, if_less, maximum, minimum, product, total
from pengdnn.kernels.calls import Call
from pengdnn.kernels.view import View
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
        self.calls: list[program.Call] = []
        self.thread_bytes: list[Size] = [0]
        self.lone_tile_bytes: list[Size] = []
        self.phases: list[program.Phase] = []
        self.known_in: dict[Atom, int] = {}
        """For each late size, the round from which it is known."""

    def emit(self) -> Emitted:
        schedule, target, word = self.schedule, self.target, self.slots.word
        for number, each in enumerate(schedule.rounds, 1):
            self.known_in |= {atom: number for work in each.stages for atom in work.measured}
        arguments = list(self._arguments())
        late_slots: dict[int, list[int]] = defaultdict(list)
        for atom, number in self.known_in.items():
            late_slots[number].append(~word(self.slots.bound(atom.size)))
        outputs = [
            program.Output(x.dtype, list(map(word, x.shape)), output.name, self._round_of(x.shape))
            for x, output in zip(schedule.graph.outputs, schedule.graph.declared, strict=True)
        ]
        checks: dict[int, list[program.Check]] = defaultdict(list)
        for c in self.checks:
            check = program.Check(c.message, word(c.actual), word(c.expected), c.may_be_one)
            checks[self._round_of((c.actual, c.expected))].append(check)
        preparations = list(map(self._preparation, schedule.preparations))
        first, *later = (
            program.Round(len(self.phases), late_slots[number], checks[number], self._round(number))
            for number in range(len(schedule.rounds))
        )
        description = program.Description(
            target=target,
            extensions=list(extensions_of(self.module.ir)),
            shared_bytes=first.shared_bytes,
            scratch_bytes=word(maximum(*self.thread_bytes)),
            size_count=len(self.slots),
            plan_entry=self._entry(self.slots.emit_plan(self.module)),
            arguments=arguments,
            outputs=outputs,
            checks=first.checks,
            preparations=preparations,
            phases=self.phases,
            calls=self.calls,
            later_rounds=later,
            guards=schedule.guards,
        )
        return Emitted(str(self.module.ir), description, self.entries)

    def _round_of(self, sizes: Iterable[Size]) -> int:
        return max(map(self.known_in.__getitem__, late_in(sizes)), default=0)

    def _round(self, number: int) -> program.SizeWord:
        """Adds the round's phases, and gives the bytes of its shared scratch."""
        own, self.lone_tile_bytes = self.schedule.rounds[number], [0]
        for work in own.stages:
            calls: dict[str, list[Call]] = defaultdict(list)
            for kernel in work.kernels:
                if isinstance(kernel, Call):
                    calls[kernel.function].append(kernel)
            for phase in (
                map(self._calling, calls.values()) if calls else self._phases(work, number)
            ):
                self.phases.append(phase)
        return self.slots.word(own.shared.bytes + maximum(*self.lone_tile_bytes))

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
        functions = self.writer.segments(work, 1)
        return program.Preparation(
            preparation.key,
            preparation.sources,
            self.slots.word(preparation.bytes),
            self.slots.word(work.workspace_bytes + work.arena.bytes),
            self._entry(self.writer.by_rows(work, functions, Tiles(1, 1, 1))),
        )

    def _calling(self, calls: list[Call]) -> program.Phase:
        """The next phase. With few calls, each is cut so that every thread gets several tasks."""
        word = self.slots.word
        for call in calls:
            operands, sizes = list(map(self._operand, call.operands)), list(map(word, call.sizes))
            about = call.function, call.constants, call.is_divisible
            self.calls.append(program.Call(len(self.phases), *about, operands, sizes))
        parts: Size = 1
        if any(call.is_divisible for call in calls):
            wanted = ceil_div(self.target.tuning.short_tiles_in_share * THREADS, len(calls))
            parts = if_less(1, THREADS, wanted, 1)
        return program.Phase(0, word(len(calls) * parts), word(total(call.cost for call in calls)))

    def _operand(self, view: View) -> program.Operand:
        word, size = self.slots.word, view.dtype.itemsize
        buffer, (start, index, pitch) = self.writer.located(view.buffer)
        start, length = start + view.offset * size, product(view.shape) * size
        return program.Operand(buffer, word(start), index, word(pitch), word(length))

    def _phases(self, work: LoweredStage, round: int) -> Iterator[program.Phase]:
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

        functions = self.writer.segments(work, capacity)
        yield program.Phase(
            self._entry(self.writer.by_rows(work, functions, tiles)),
            word(minimum(tiles.count, items) * (1 - by_units)),
            word(cycles(work.segments, items, self.target)),
        )
        for segment, function in zip(work.segments, functions, strict=True) if by_units else ():
            tasks = define(minimum(segment.units, THREADS) * by_units)
            yield program.Phase(
                self._entry(self.writer.by_units(work, function, segment.units, tasks, round)),
                word(tasks),
                word(cycles((segment,), items, self.target)),
            )
