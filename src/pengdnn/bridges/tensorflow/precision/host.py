"""A SavedModel as `pengdnn.precision` sees it, and the edits that apply a lowering to it."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from pengdnn.bridges.tensorflow.check import Transcript
from pengdnn.bridges.tensorflow.plan import Plan
from pengdnn.bridges.tensorflow.precision import storage
from pengdnn.bridges.tensorflow.precision.handles import TOP, Handles
from pengdnn.bridges.tensorflow.precision.probe import loaded_probe
from pengdnn.ir import Graph
from pengdnn.precision import rows
from pengdnn.precision.host import Probe, Region
from pengdnn.precision.lowering import Lowering
from pengdnn.precision.parts import Table


class SavedModelHost:
    """Weights are named after their nodes in the top graph."""

    maths = storage.MATHS

    def __init__(self, plan: Plan, transcript: Transcript) -> None:
        self._plan, self._transcript = plan, transcript
        self.regions = [
            Region(region.graph, place.sources)
            for region, place in zip(plan.regions, plan.places, strict=True)
        ]

    def unfused_reads(self) -> set[str]:
        return self._plan.read_by_host()

    def why_not_stored(self, name: str) -> str:
        node = self._handles.bodies[TOP].nodes.get(name)
        return "" if node and node.op == "VarHandleOp" else "it is not a resource variable"

    def why_fixed(self, name: str) -> str:
        handles = self._handles
        uses, variable = handles.uses[name], handles.bodies[TOP].nodes[name]
        if uses.obstacle:
            return uses.obstacle
        if len(self._plan.model.proto.meta_graphs) > 1:
            return "other graphs in the model share its checkpoint"
        shared_name, key = variable.attr("shared_name").s or name.encode(), self._key(name)
        aliases = [
            node
            for body in handles.bodies.values()
            for node in body.nodes.values()
            if node.op == "VarHandleOp"
            if node.attr("shared_name").s == shared_name or key in handles.uses[node.name].keys
        ]
        if len(uses.keys) != 1 or set(aliases) - {variable}:
            return "it has no checkpoint entry of its own"
        return ""

    def read(self, name: str) -> NDArray[np.float32]:
        checkpoint = str(self._plan.model.checkpoint)
        values: NDArray[np.float32] = tf.train.load_variable(checkpoint, self._key(name))
        return values

    def probe(
        self, graphs: Sequence[Graph], switchable: Collection[int]
    ) -> AbstractContextManager[Probe]:
        return loaded_probe(self._plan.afresh(), graphs, switchable, self._transcript)

    def lower_regions(self, lowering: Lowering) -> list[Graph]:
        """The regions' new graphs. Call it once, as it gives the plan's nodes inputs to match."""
        graphs = []
        for region, place in zip(lowering.regions(), self._plan.places, strict=True):
            if region.ranges is not None:
                place.add_input(place.add_constant(region.ranges))
            for table in lowering.tables:
                place.read_narrow(table.name, storage.narrow_type(table), _widener(table))
            graphs.append(region.graph)
        return graphs

    def write_checkpoint(self, tables: Collection[Table], copy: Path) -> None:
        if tables:
            dtypes = {self._key(table.name): table.dtype for table in tables}
            storage.write_checkpoint(self._plan.model, dtypes, copy)

    def _key(self, name: str) -> str:
        """A variable's key in the checkpoint."""
        return min(self._handles.uses[name].keys, default="")

    @cached_property
    def _handles(self) -> Handles:
        return Handles(self._plan.model)


def _widener(table: Table) -> Callable[[Any], Any]:
    return lambda stored: rows.widen(stored, table.dtype, storage.MATHS)
