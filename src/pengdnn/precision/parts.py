"""The tables and layers of a model's regions, and which of them can be narrow."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pengdnn import ir
from pengdnn.ir import Value
from pengdnn.jit.dtypes import DType
from pengdnn.passes.pipeline import simplified
from pengdnn.precision import rewrite, rows
from pengdnn.precision.host import Host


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
        return self.shape[0], self.shape[1] + (self.dtype is DType.I8)


class Parts:
    def __init__(self, host: Host, dtype: DType) -> None:
        self.host, self.dtype = host, dtype
        self.graphs = [simplified(region.graph) for region in host.regions]
        self.sources: list[dict[Value, str]] = [
            dict(zip(graph.inputs, region.sources, strict=True))
            for graph, region in zip(self.graphs, host.regions, strict=True)
        ]
        """For each region, the host's name for each input."""
        self.layers = [list(self._layers(number)) for number in range(len(self.graphs))]
        """For each region, in the order of `rewrite.layers_of`."""
        self.tables: list[Table] = []
        self.fixed_tables: list[tuple[str, tuple[int, int], str]] = []
        """Those that must stay as they are: the name, the shape and the reason."""
        self._find_tables()

    @property
    def distinct_layers(self) -> list[Layer]:
        return list(dict.fromkeys(layer for layers in self.layers for layer in layers))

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
            table = Table(name, shape, rewrite.table_dtype(shape[1], self.dtype))
            if reason := self._obstacle(table, name in shared):
                self.fixed_tables.append((name, shape, reason))
            else:
                self.tables.append(table)

    def _obstacle(self, table: Table, is_shared: bool) -> str:
        if reason := self.host.why_not_stored(table.name):
            return reason
        if is_shared:
            return "a signature uses it for more than fused lookups"
        if reason := self.host.why_fixed(table.name):
            return reason
        if not rows.fits(self.host.read(table.name), table.dtype):
            return f"it has values that {table.dtype.numpy.name} cannot hold"
        return ""
