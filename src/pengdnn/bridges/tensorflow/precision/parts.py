"""The tables and layers of a plan's regions, and which of them can be narrow."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pengdnn import ir
from pengdnn.bridges.tensorflow.plan import Plan
from pengdnn.bridges.tensorflow.precision import rows
from pengdnn.bridges.tensorflow.precision.handles import TOP, Handles
from pengdnn.bridges.tensorflow.precision.storage import Table
from pengdnn.ir import Value
from pengdnn.jit.dtypes import DType
from pengdnn.passes.pipeline import simplified
from pengdnn.precision import rewrite as precision


@dataclass(frozen=True)
class Layer:
    """Signatures that multiply by the same weights share one."""

    name: str
    shape: tuple[int, int]


class Parts:
    def __init__(self, plan: Plan, dtype: DType) -> None:
        self.plan, self.dtype = plan, dtype
        self.graphs = [simplified(region.graph) for region in plan.regions]
        self.sources: list[dict[Value, str]] = [
            dict(zip(graph.inputs, place.sources, strict=True))
            for graph, place in zip(self.graphs, plan.places, strict=True)
        ]
        """For each region, the node behind each input."""
        self.layers = [list(self._layers(number)) for number in range(len(self.graphs))]
        """For each region, in the order of `precision.layers_of`."""
        self.tables: list[Table] = []
        self.fixed_tables: list[tuple[str, tuple[int, int], str]] = []
        """Those that must stay as they are: the name, the shape and the reason."""
        self._find_tables()

    @property
    def distinct_layers(self) -> list[Layer]:
        return list(dict.fromkeys(layer for layers in self.layers for layer in layers))

    def _layers(self, region: int) -> Iterator[Layer]:
        for value in precision.layers_of(self.graphs[region]):
            leaves = (v for v in ir.in_order([value.operands[1]]) if v in self.sources[region])
            weights = max(leaves, key=lambda leaf: leaf.rank, default=None)
            name = self.sources[region][weights] if weights else "a constant"
            yield Layer(name, precision.weights_shape(value))

    def _find_tables(self) -> None:
        shapes: dict[str, Any] = {}
        shared = self.plan.read_by_host()
        for graph, sources in zip(self.graphs, self.sources, strict=True):
            tables = precision.tables_of(graph)
            shapes |= {sources[table]: table.shape for table in tables if all(table.shape)}
            shared |= {name for value, name in sources.items() if not tables.get(value)}
        if not shapes:
            return
        handles = Handles(self.plan.model)
        for name, shape in shapes.items():
            key = min(handles.uses[name].keys, default="")
            table = Table(name, shape, key, precision.table_dtype(shape[1], self.dtype))
            if reason := self._obstacle(table, handles, name in shared):
                self.fixed_tables.append((name, shape, reason))
            else:
                self.tables.append(table)

    def _obstacle(self, table: Table, handles: Handles, is_shared: bool) -> str:
        uses, nodes = handles.uses[table.name], handles.bodies[TOP].nodes
        if table.name not in nodes or nodes[table.name].op != "VarHandleOp":
            return "it is not a resource variable"
        if is_shared:
            return "a signature uses it for more than fused lookups"
        if uses.obstacle:
            return uses.obstacle
        if len(self.plan.model.proto.meta_graphs) > 1:
            return "other graphs in the model share its checkpoint"
        storage = nodes[table.name].attr("shared_name").s or table.name.encode()
        aliases = [
            node
            for body in handles.bodies.values()
            for node in body.nodes.values()
            if node.op == "VarHandleOp"
            if node.attr("shared_name").s == storage or table.key in handles.uses[node.name].keys
        ]
        if len(uses.keys) != 1 or set(aliases) - {nodes[table.name]}:
            return "it has no checkpoint entry of its own"
        if not rows.fits(table.read(self.plan.model), table.dtype):
            return f"it has values that {table.narrow_type.name} cannot hold"
        return ""
