"""Lower precision for a bundle. The search runs on the bundle itself, whatever its framework."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pengdnn.bundle.drafts import Draft
from pengdnn.bundle.manifest import Manifest
from pengdnn.bundle.model import Model
from pengdnn.bundle.weights import read_weight
from pengdnn.bundle.whole import Source, Whole
from pengdnn.compiler import compile_graph
from pengdnn.errors import PengDNNError
from pengdnn.ir import Graph, Output
from pengdnn.jit.dtypes import DType
from pengdnn.precision import rows
from pengdnn.precision.answers import Answer
from pengdnn.precision.host import Region
from pengdnn.precision.lowering import Lowering, Part
from pengdnn.requests.fitting import Request
from pengdnn.targets import Target, host_target

_RANGES, _FORMS, _MEASURED = "pengdnn/ranges", "pengdnn/forms", "pengdnn/measured"


def narrowed(
    whole: Whole, source: Source, name: str, gate: float, targets: list[Target]
) -> tuple[Whole, list[Part]]:
    lowering = Lowering(_Host(whole, source), name, {whole.signature: source.given}, gate, targets)
    (region,) = lowering.regions()
    tables = {table.name: table.dtype for table in lowering.tables}
    return _with(replace(whole, graph=region.graph), tables, region.ranges), [*lowering.report()]


def narrowed_like(whole: Whole, old: Manifest, folder: Path) -> Whole:
    """New weights for an old bundle's programs. Its ranges only balance the layers, and so stay."""
    pairs = zip(whole.arrays(), old.weights, strict=False)
    tables = {name: DType.of(was.dtype) for (name, now), was in pairs if now.dtype != was.dtype}
    ranges = [read_weight(folder, weight) for weight in old.weights if weight.name == _RANGES]
    return _with(whole, tables, *ranges)


def _with(whole: Whole, tables: dict[str, DType], ranges: NDArray[Any] | None = None) -> Whole:
    weights = dict(whole.weights)
    for name, dtype in tables.items():
        if not rows.fits(table := np.asarray(weights[name]), dtype):
            raise PengDNNError(f"{name!r} has values that {rows.precision_name(dtype)} cannot hold")
        weights[name] = rows.narrowed(table, dtype, np)
    if ranges is None:
        return replace(whole, weights=weights)
    return replace(whole, weights=weights | {_RANGES: ranges}, sources=[*whole.sources, _RANGES])


class _Host:
    maths = np

    def __init__(self, whole: Whole, source: Source) -> None:
        self._whole, self._source = whole, source
        self.regions = [Region(whole.graph, list(map(str, whole.sources)))]

    def unfused_reads(self) -> set[str]:
        return set()

    def why_not_stored(self, name: str) -> str:
        return ""

    def why_fixed(self, name: str) -> str:
        return ""

    def read(self, name: str) -> NDArray[np.float32]:
        return np.asarray(self._whole.weights[name])

    @contextmanager
    def probe(self, graphs: Sequence[Graph], switchable: Collection[int]) -> Iterator["_Probe"]:
        (graph,), sources = graphs, self._whole.sources
        if switchable:
            graph = replace(graph, declared=(*graph.declared[:-1], Output(_MEASURED)))
            sources = [*sources, _RANGES, _FORMS]
        yield _Probe(replace(self._whole, graph=graph, sources=sources), self._source)


class _Probe:
    def __init__(self, whole: Whole, source: Source) -> None:
        self._weights, self._source = dict(whole.weights), source
        self._whole = replace(whole, weights=self._weights)
        self._program = compile_graph(whole.graph, host_target())
        self._loaded: Model | None = None

    def set_ranges(self, region: int, ranges: NDArray[np.float32]) -> None:
        self.set_table(_RANGES, ranges)

    def set_forms(self, region: int, forms: NDArray[np.int32]) -> None:
        self.set_table(_FORMS, forms)

    def set_table(self, name: str, values: NDArray[Any]) -> None:
        self._weights[name], self._loaded = values, None

    def measure(self, signature: str, request: Request) -> dict[int, NDArray[np.float32]]:
        return {0: self._model()(request)[_MEASURED]} if _FORMS in self._weights else {}

    def checked_answers(self) -> list[Answer]:
        return self._source.check(self._model(), None)

    def answers(self, max_error: float) -> list[Answer]:
        return self._source.answers(self._model(), max_error)

    def is_limited(self, answer: Answer) -> bool:
        return self._source.is_limited(answer)

    def _model(self) -> Model:
        self._loaded = self._loaded or Draft(self._whole, {"": self._program}).model()
        return self._loaded
