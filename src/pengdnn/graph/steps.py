"""Turns the values of a stage into kernels over one tile, grouped by how threads can share them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby

from pengdnn.graph import ir
from pengdnn.graph.ir import Value
from pengdnn.graph.storage import Buffer, Storage, tile_of
from pengdnn.graph.tiling import Stage, Tilings
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, symbol
from pengdnn.kernels.elementwise import Elementwise
from pengdnn.kernels.gather import Gather
from pengdnn.kernels.gemm import Blocking, Gemm, NarrowGemm, Pack
from pengdnn.kernels.iota import Iota
from pengdnn.kernels.kernel import Kernel, Passed
from pengdnn.kernels.reduce import Reduce
from pengdnn.kernels.softmax import Softmax
from pengdnn.kernels.view import View, row_major
from pengdnn.targets import Target

FIRST_UNIT = symbol("unit.first")
LAST_UNIT = symbol("unit.last")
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


@dataclass
class Steps:
    tilings: Tilings
    storage: Storage
    target: Target
    sites: list[str]
    """Grows by the name of each lookup."""

    def segments(self, stage: Stage) -> Iterator[Segment]:
        for _, values in groupby(*_lookups_first(stage)):
            kernels = [kernel for value in values for kernel in self._kernels(value)]
            for kind, run in groupby(kernels, lambda k: type(k) if type(k) in _SHARED else None):
                group = tuple(run)
                if kind is Gemm:
                    yield from (Segment((k,), _column_groups(k, self.target)) for k in group)
                else:
                    yield Segment(group, len(group) if kind is Gather else 1)

    def _kernels(self, value: Value) -> Iterator[Kernel]:
        tiling, storage = self.tilings.of[value], self.storage
        out = tile_of(storage.view(value), tiling)
        reads = self.tilings.reads(value)
        operands = tuple(map(tile_of, map(storage.view, value.operands), reads))
        match value.op:
            case ir.Map(formula):
                yield Elementwise(out, operands, formula)
            case ir.Concat() | ir.Store():
                for (part, slot), source in zip(storage.parts(value), operands, strict=True):
                    if not storage.is_at(part, slot):
                        yield Elementwise(tile_of(slot, tiling), (source,))
            case ir.Reduce(reducer, axis, formula):
                moved = tuple(operand.move_last(axis) for operand in operands)
                yield Reduce(out.move_last(axis).expand(moved[0].shape), moved, formula, reducer)
            case ir.Softmax(axis):
                yield Softmax(out.move_last(axis), operands[0].move_last(axis))
            case ir.Gather(axis, site):
                ids = value.operands[1]
                order = tile_of(View(None, ids.dtype, ids.shape, row_major(ids.shape)), reads[1])
                self.sites.append(site)
                number, first = Passed(len(self.sites) - 1), Passed(order.offset)
                yield Gather(
                    out, operands[0], operands[1], axis, _FAULT, number, first, order.strides
                )
            case ir.Iota():
                yield Iota(out)
            case ir.Packed():
                yield Pack(out, operands[0])
            case ir.MatMul(formula, "narrow"):
                yield NarrowGemm(out, operands[0], operands[1], operands[2:], formula)
            case ir.MatMul(formula, form):
                a, b, *rest = operands
                room = (
                    None if form == "packed" else _workspace(Blocking(self.target, *b.shape[-2:]))
                )
                yield Gemm(out, a, b, tuple(rest), formula, room, FIRST_UNIT, LAST_UNIT)


_SHARED = (Gather, Gemm)


def _column_groups(gemm: Kernel, target: Target) -> Size:
    assert isinstance(gemm, Gemm)
    return gemm.blocking(target).groups


def _workspace(blocking: Blocking) -> View:
    floats = blocking.kc * blocking.group
    return View(Buffer("workspace", bytes=floats * DType.F32.itemsize), DType.F32, (floats,), (1,))


def _lookups_first(stage: Stage) -> tuple[list[Value], Callable[[Value], float]]:
    """The values reordered, and their round. Lookups of one round do not depend on each other."""
    feeds_lookup: set[Value] = set()
    for value in reversed(stage.values):
        if isinstance(value.op, ir.Gather) or value in feeds_lookup:
            feeds_lookup.update([value, *(operand.root for operand in value.operands)])
    rounds: dict[Value, float] = {}
    for value in stage.values:
        latest = max((rounds.get(operand.root, 0) for operand in value.operands), default=0)
        if value not in feeds_lookup:
            rounds[value] = float("inf")
        else:  # Lookups take the odd rounds, and what computes their ids the even ones.
            rounds[value] = (latest + 1) // 2 * 2 + isinstance(value.op, ir.Gather)
    return sorted(stage.values, key=rounds.__getitem__), rounds.__getitem__
