"""Turns the values of a stage into kernels over one tile, grouped by how threads can share them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from pengdnn import ir
from pengdnn.ir import Value
from pengdnn.ir.ops.base import KernelOp, Site
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size
from pengdnn.kernels.elementwise.iota import Iota
from pengdnn.kernels.elementwise.mapping import Elementwise
from pengdnn.kernels.faults import Guard
from pengdnn.kernels.gemm import Gemm, Pack, ThinGemm
from pengdnn.kernels.kernel import FIRST_UNIT, LAST_UNIT, Divisible, Kernel, Passed
from pengdnn.kernels.lookups.gather import Gather
from pengdnn.kernels.reductions.reduce import Reduce
from pengdnn.kernels.reductions.softmax import Softmax
from pengdnn.kernels.view import View, row_major
from pengdnn.schedule.storage import Buffer, Storage, tile_of
from pengdnn.schedule.tiling import Stage, Tilings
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
            for _, run in groupby(kernels, _kind):
                match tuple(run):
                    case (Divisible() as kernel,):
                        yield Segment((kernel,), kernel.units(self.target))
                    case (Gather(), *_) as lookups:
                        yield Segment(lookups, len(lookups))
                    case others:
                        yield Segment(others)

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
                guard, first = self._guard(site), Passed(order.offset)
                yield Gather(out, operands[0], operands[1], axis, guard, first, order.strides)
            case KernelOp() as op:
                yield op.kernel(Site(out, operands, self.target, self._guard, _workspace))
            case ir.Iota():
                yield Iota(out)
            case ir.Packed(multiplier):
                yield Pack(out, operands[0], multiplier)
            case ir.MatMul("thin", formula=formula):
                yield ThinGemm(out, operands[0], operands[1], operands[2:], formula)
            case ir.MatMul(form, formula=formula):
                a, b, rest = operands[0], operands[1], operands[2:]
                gemm = Gemm(out, a, b, form == "packed", rest, formula, None, FIRST_UNIT, LAST_UNIT)
                words = gemm.workspace_words(self.target)
                yield replace(gemm, workspace=_workspace(words)) if words else gemm
            case op:
                raise NotImplementedError(f"{type(op).__name__} has no lowering to kernels")

    def _guard(self, site: str) -> Guard:
        self.sites.append(site)
        return Guard(_FAULT, Passed(len(self.sites) - 1))


def _kind(kernel: Kernel) -> object:
    """Neighbours of one kind form a segment. A divisible kernel is always alone in its own."""
    return id(kernel) if isinstance(kernel, Divisible) else type(kernel) is Gather


def _workspace(floats: Size) -> View:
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
