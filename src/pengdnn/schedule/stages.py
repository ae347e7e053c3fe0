"""From a fused graph to a schedule: preparations, then stages that take tiles through segments."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from pengdnn import ir
from pengdnn.ir import Graph, Value, in_order
from pengdnn.ir.late import defined_by
from pengdnn.jit import program
from pengdnn.jit.size import Atom, Size, maximum, product
from pengdnn.kernels.calls import Call
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.view import View, row_major
from pengdnn.schedule.scratch import Arena, plan_arena
from pengdnn.schedule.segments import Guards, Lowering, Segment, stores_of
from pengdnn.schedule.storage import Buffer, Storage
from pengdnn.schedule.tiling import Tilings
from pengdnn.targets import Target


@dataclass(frozen=True)
class LoweredStage:
    """A stage, lowered. Its tile buffers' offsets and sizes count one item."""

    items: Size
    segments: tuple[Segment, ...]
    arena: Arena
    measured: tuple[Atom, ...] = ()
    """The late sizes that it finds."""

    @property
    def kernels(self) -> list[Kernel]:
        return [kernel for segment in self.segments for kernel in segment.kernels]

    @property
    def workspace_bytes(self) -> Size:
        return maximum(0, *(buffer.bytes for buffer in buffers_of(self.kernels, "workspace")))


@dataclass(frozen=True)
class Preparation:
    key: str
    sources: list[int]
    bytes: Size
    work: LoweredStage


@dataclass(frozen=True)
class Round:
    """Stages whose sizes are all known when the first starts. The last finds the next round's."""

    stages: list[LoweredStage]
    shared: Arena
    """For the buffers that are first touched in this round."""


@dataclass(frozen=True)
class Schedule:
    graph: Graph
    preparations: list[Preparation]
    rounds: list[Round]
    guards: list[program.Guard]

    @property
    def stages(self) -> list[LoweredStage]:
        return [stage for each in self.rounds for stage in each.stages]

    def buffer_number(self, kind: str, index: int = 0) -> int:
        """Among a run's buffers."""
        counts = len(self.graph.inputs), len(self.graph.outputs), len(self.preparations)
        return sum(counts[: ("argument", "output", "prepared", "shared").index(kind)]) + index


def schedule(graph: Graph, target: Target) -> Schedule:
    def is_given(value: Value) -> bool:
        return isinstance(value.op, ir.Input) or (value.is_static and value.root is value)

    guards = Guards(graph)
    arguments = {v: v.plain_view(Buffer("argument", i)) for i, v in enumerate(graph.inputs)}
    once = [v for v in in_order(graph.roots, is_given) if is_given(v) and v not in arguments]
    prepared = {v: v.plain_view(Buffer("prepared", i)) for i, v in enumerate(once)}

    preparations = []
    for value, home in prepared.items():
        (work,) = _lower([(value, home)], arguments, target, guards, split=False)
        key, sources = _recipe(value, target)
        size = product(value.shape) * value.dtype.itemsize
        preparations.append(Preparation(key, list(map(graph.inputs.index, sources)), size, work))

    outputs = [
        (v, View(Buffer("output", i), v.dtype, v.shape, output.strides or row_major(v.shape)))
        for i, (v, output) in enumerate(zip(graph.outputs, graph.declared, strict=True))
    ]
    stages = _lower(outputs, arguments | prepared, target, guards, True, graph.measures)
    return Schedule(graph, preparations, list(_rounds(stages)), guards.described)


def _rounds(stages: list[LoweredStage]) -> Iterator[Round]:
    moments = [buffers_of(stage.kernels, "shared") for stage in stages]
    # A list may point into an operand of the call that made it.
    calls = (kernel for stage in stages for kernel in stage.kernels if isinstance(kernel, Call))
    moments.append(buffers_of(calls, "shared"))
    ends = [number + 1 for number, stage in enumerate(stages) if stage.measured]
    earlier: set[Buffer] = set()
    for first, end in pairwise([0, *ends, len(stages)]):
        own = {buffer for buffers in moments[first:end] for buffer in buffers} - earlier
        earlier |= own
        touched = (filter(own.__contains__, buffers) for buffers in moments[first:])
        yield Round(stages[first:end], plan_arena(touched))


def buffers_of(kernels: Iterable[Kernel], kind: str) -> list[Buffer]:
    found = (view.buffer for kernel in kernels for view in kernel.views())
    return [buffer for buffer in found if isinstance(buffer, Buffer) and buffer.kind == kind]


def _lower(
    outputs: Sequence[tuple[Value, View]],
    given: dict[Value, View],
    target: Target,
    guards: Guards,
    split: bool,
    measures: Sequence[Value] = (),
) -> list[LoweredStage]:
    stores = stores_of(outputs)
    tilings = Tilings(in_order([*measures, *stores], given.__contains__), given.keys(), split)
    lowering = Lowering(tilings, Storage(tilings, given | stores), target, guards)
    stages = []
    for stage in tilings.stages:
        if segments := tuple(lowering.segments(stage)):
            moments = (buffers_of(kernels, "tile") for kernels in _moments(segments))
            measured = tuple(filter(None, map(defined_by, stage.values)))
            stages.append(LoweredStage(stage.items, segments, plan_arena(moments), measured))
    return stages


def _moments(segments: Iterable[Segment]) -> Iterator[Iterable[Kernel]]:
    """Kernels that may run at the same time."""
    for segment in segments:
        yield from [segment.kernels] if segment.is_independent else ([k] for k in segment.kernels)


def _recipe(value: Value, target: Target) -> tuple[str, list[Value]]:
    """A key for how a value is made from its inputs, whatever they are called, and those inputs."""
    values = in_order([value])
    number = {v: i for i, v in enumerate(values)}
    steps = [
        (
            v.op.strides if isinstance(v.op, ir.Input) else v.op,
            v.dtype,
            v.shape,
            [number[o] for o in v.operands],
        )
        for v in values
    ]
    key = hashlib.sha256(repr((target, steps)).encode()).hexdigest()
    return key, [v for v in values if isinstance(v.op, ir.Input)]
