"""Turns the values of a stage into kernels over one tile, grouped by how threads can share them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from math import inf

from pengdnn import ir
from pengdnn.ir import Value
from pengdnn.ir.ops.loops import Loop
from pengdnn.jit import program
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, substitute
from pengdnn.kernels.faults import Guard
from pengdnn.kernels.kernel import Divisible, Kernel, Passed
from pengdnn.kernels.lookups.gather import Gather
from pengdnn.kernels.lookups.pooled import Pooled
from pengdnn.kernels.view import View
from pengdnn.schedule.loops import steps_of
from pengdnn.schedule.sharing import with_shared_formulas
from pengdnn.schedule.storage import Buffer, Storage, tile_of
from pengdnn.schedule.tiling import FIRST_ITEM, ITEM_COUNT, WHOLE, Stage, Tilings
from pengdnn.targets import Target

_FAULT = View(Buffer("fault"), DType.I64, (4,), (1,))


@dataclass(frozen=True)
class Segment:
    """Kernels whose work on one tile falls into independent units."""

    kernels: tuple[Kernel, ...]
    units: Size = 1
    """A product's column groups, or the kernels themselves if they are independent, or 1."""

    @property
    def is_independent(self) -> bool:
        return len(self.kernels) > 1 and self.units != 1


class Guards:
    """Numbers the places where a program's kernels can find bad data."""

    def __init__(self, graph: ir.Graph) -> None:
        self.described: list[program.Guard] = []
        # Two are enough to know that a value has no single source.
        self._sources = {v: {i} for i, v in enumerate(graph.inputs) if not v.is_static}
        for value in graph.values():
            behind = {i for operand in value.operands for i in self._sources[operand]}
            self._sources.setdefault(value, set(sorted(behind)[:2]))

    def add(self, kind: program.FaultKind, label: str, suspect: Value) -> Guard:
        sources = self._sources.get(suspect, set())
        self.described.append(program.Guard(label, kind, min(sources) if len(sources) == 1 else -1))
        return Guard(_FAULT, Passed(len(self.described) - 1))


@dataclass
class Lowering:
    tilings: Tilings
    storage: Storage
    target: Target
    guards: Guards

    def segments(self, stage: Stage) -> Iterator[Segment]:
        for _, values in groupby(*_lookups_first(stage)):
            kernels = with_shared_formulas([k for value in values for k in self._kernels(value)])
            for _, run in groupby(kernels, _kind):
                match tuple(run):
                    case (Divisible() as kernel,):
                        units = substitute(
                            kernel.units(self.target), {ITEM_COUNT.atom: stage.items}
                        )
                        yield Segment((kernel,), units)
                    case (Gather() | Pooled(), *_) as lookups:
                        yield Segment(lookups, len(lookups))
                    case others:
                        yield Segment(others)

    def _kernels(self, value: Value) -> Iterable[Kernel]:
        if isinstance(value.op, ir.Result):
            return ()
        tiling, view = self.tilings.of[value], self.storage.view
        is_cut = tiling != WHOLE
        tile = ir.Tile(
            value,
            outs=tuple(tile_of(view(result), tiling) for result in self.tilings.results[value]),
            operands=tuple(map(tile_of, map(view, value.operands), self.tilings.reads(value))),
            axis=tiling.axis if is_cut else None,
            first=FIRST_ITEM * (value.shape[tiling.axis] // tiling.items) if is_cut else 0,
            target=self.target,
            guard=self.guards.add,
            workspace=_workspace,
        )
        if isinstance(value.op, Loop):
            return [steps_of(value.op, tile, self._step)]
        return value.op.lower(tile)

    def _step(
        self, outputs: Sequence[tuple[Value, View]], given: Mapping[Value, View]
    ) -> list[Kernel]:
        stores = stores_of(outputs)
        tilings = Tilings(ir.in_order(stores, given.__contains__), given.keys(), split=False)
        storage = Storage(tilings, {**given, **stores}, is_step=True)
        step = replace(self, tilings=tilings, storage=storage)
        return [kernel for value in tilings.computed for kernel in step._kernels(value)]


def stores_of(outputs: Sequence[tuple[Value, View]]) -> dict[Value, View]:
    return {Value(ir.Store(), (x,), x.dtype, x.shape, is_static=False): to for x, to in outputs}


def _kind(kernel: Kernel) -> object:
    """Neighbours of one kind form a segment. A divisible kernel is always alone in its own."""
    return id(kernel) if isinstance(kernel, Divisible) else isinstance(kernel, Gather | Pooled)


def _workspace(floats: Size) -> View:
    return View(Buffer("workspace", bytes=floats * DType.F32.itemsize), DType.F32, (floats,), (1,))


def _lookups_first(stage: Stage) -> tuple[list[Value], Callable[[Value], float]]:
    """The values reordered, and their round. Lookups of one round do not depend on each other."""
    feeds_lookup: set[Value] = set()
    for value in reversed(stage.values):
        if value.op.IS_LOOKUP or value in feeds_lookup:
            feeds_lookup.update([value, *(operand.root for operand in value.operands)])
    rounds: dict[Value, float] = {}
    depths: dict[Value, int] = {}
    kinds: dict[object, int] = {}
    places: dict[Value, tuple[float, int, int]] = {}
    for value in stage.values:
        earlier = [operand.root for operand in value.operands if operand.root in rounds]
        if value not in feeds_lookup:
            rounds[value], places[value] = inf, (inf, 0, 0)
            continue
        # Lookups take the odd rounds, and what computes their ids the even ones.
        latest = max(map(rounds.__getitem__, earlier), default=0)
        rounds[value] = (latest + 1) // 2 * 2 + value.op.IS_LOOKUP
        depths[value] = 1 + max(
            (depths[v] for v in earlier if rounds[v] == rounds[value]), default=0
        )
        # Like values side by side share one call from a table.
        kind = kinds.setdefault((value.op.likeness, value.shape, len(value.operands)), len(kinds))
        places[value] = rounds[value], depths[value], kind
    return sorted(stage.values, key=places.__getitem__), rounds.__getitem__
