"""The tables and layers of a model's regions, and which of them can be narrow."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from pengdnn import ir
from pengdnn.ir import Value
from pengdnn.jit.dtypes import DType
from pengdnn.passes.pipeline import simplified
from pengdnn.precision import rewrite, rows
from pengdnn.precision.gate import PRECISIONS
from pengdnn.precision.host import Host
from pengdnn.targets import Target


@dataclass(frozen=True)
class Layer:
    """A product with a matrix of weights. Signatures with the same weights share the layer."""

    name: str
    shape: tuple[int, int]


@dataclass(frozen=True)
class Table:
    """A matrix of weights whose rows are looked up."""

    name: str
    shape: tuple[int, int]
    dtype: DType
    """The type that it is stored in, if it becomes narrow."""

    @property
    def narrow_shape(self) -> tuple[int, int]:
        return self.shape[0], rows.stored_width(self.shape[1], self.dtype)


class Parts:
    def __init__(self, host: Host, precision: str, targets: Collection[Target]) -> None:
        self.host, self.precision, self.dtype = host, precision, PRECISIONS[precision]
        self.graphs = [simplified(region.graph) for region in host.regions]
        self.sources: list[dict[Value, str]] = [
            dict(zip(graph.inputs, region.sources, strict=True))
            for graph, region in zip(self.graphs, host.regions, strict=True)
        ]
        """For each region, the host's name for each input."""
        self.layers = [list(self._layers(number)) for number in range(len(self.graphs))]
        """For each region, in the order of `rewrite.layers_of`."""
        self.forms: dict[Layer, list[rewrite.Form]] = {}
        """Of each distinct layer: those that are worth trying."""
        for graph, layers in zip(self.graphs, self.layers, strict=True):
            for layer, value in zip(layers, rewrite.layers_of(graph), strict=True):
                self.forms.setdefault(layer, rewrite.forms_for(value, self.dtype, targets))
        self.tables: list[Table] = []
        """Each comes once for each type that it could have, the smallest last."""
        self.fixed_tables: list[tuple[str, tuple[int, int], str]] = []
        """Those that must stay as they are: the name, the shape and the reason."""
        self._find_tables()

    def _layers(self, region: int) -> Iterator[Layer]:
        for value in rewrite.layers_of(self.graphs[region]):
            leaves = (v for v in ir.in_order([value.operands[1]]) if v in self.sources[region])
            weights = max(leaves, key=lambda leaf: leaf.rank, default=None)
            name = self.sources[region][weights] if weights else "a constant"
            yield Layer(name, rewrite.weights_shape(value))

    def _find_tables(self) -> None:
        shapes: dict[str, Any] = {}
        shared = set(self.host.unfused_reads())
        for graph, sources in zip(self.graphs, self.sources, strict=True):
            tables = rewrite.tables_of(graph)
            shapes |= {sources[table]: table.shape for table in tables if all(table.shape)}
            shared |= {name for value, name in sources.items() if not tables.get(value)}
        for name, shape in shapes.items():
            dtypes = rewrite.table_dtypes(shape[1], self.precision)
            reason = self._obstacle(name, name in shared)
            if not reason:
                values = self.host.read(name)
                fitting = [Table(name, shape, each) for each in dtypes if rows.fits(values, each)]
                self.tables += fitting
                if not fitting:
                    reason = f"it has values that {dtypes[0].numpy.name} cannot hold"
            if reason:
                self.fixed_tables.append((name, shape, reason))

    def _obstacle(self, table: str, is_shared: bool) -> str:
        if reason := self.host.why_not_stored(table):
            return reason
        if is_shared:
            return "a signature uses it for more than fused lookups"
        return self.host.why_fixed(table)
