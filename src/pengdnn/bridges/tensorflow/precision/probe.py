"""The model, loaded once in a form in which any choice of narrow parts can be tried.

Its regions hold each layer in every form. Variables of its own pick the forms and pass the ranges
in and out, since a session can reach a variable from outside any function.
"""

import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from pengdnn.bridges.tensorflow.model.saved_model import link_with_protobuf
from pengdnn.bridges.tensorflow.model.serving import Request, Server
from pengdnn.bridges.tensorflow.precision import rows
from pengdnn.bridges.tensorflow.precision.parts import Layer, Parts
from pengdnn.bridges.tensorflow.precision.storage import Table
from pengdnn.compiler import compile_graph
from pengdnn.precision import rewrite as precision
from pengdnn.precision.rewrite import Form
from pengdnn.targets import host_target

Ranges = Mapping[Layer, NDArray[np.float32]]
_VARIABLES = {"ranges": tf.float32, "forms": tf.int32, "measured": tf.float32}
# A column that these requests leave near zero may be busy in others, and is not to be magnified.
_LEAST_SHARE_OF_MEDIAN = 0.5


@contextmanager
def loaded_probe(parts: Parts) -> Iterator["Probe"]:
    plan, programs = parts.plan.afresh(), []
    for number, (graph, place) in enumerate(zip(parts.graphs, plan.places, strict=True)):
        if parts.layers[number]:
            ranges, forms, measured = (
                place.add_handle(_handle(role, number)) for role in _VARIABLES
            )
            place.add_input(ranges)
            place.add_input(forms)
            place.assign_new_output(measured)
            graph = precision.switchable(graph, parts.dtype)
        programs.append([compile_graph(graph, host_target())])
    with tempfile.TemporaryDirectory() as folder:
        link_with_protobuf(plan.apply(programs), Path(folder))
        with Server(Path(folder)) as server:
            yield Probe(server, parts)


def joined(ranges: Ranges, layers: list[Layer]) -> NDArray[np.float32]:
    """As a region with these layers takes them."""
    return np.concatenate([np.zeros(0, np.float32), *(ranges[layer] for layer in layers)])


class Probe:
    def __init__(self, server: Server, parts: Parts) -> None:
        self.server, self._parts = server, parts
        self._regions = {number: layers for number, layers in enumerate(parts.layers) if layers}
        self._narrow_tables: set[Table] = set()
        graph = server.session.graph
        with graph.as_default():
            handles = {
                (role, number): tf.raw_ops.VarHandleOp(**_handle(role, number))
                for role in _VARIABLES
                for number in self._regions
            }
            self._measured = {
                number: tf.raw_ops.ReadVariableOp(
                    resource=handles["measured", number], dtype=tf.float32
                )
                for number in self._regions
            }
            self._set = {key: self._setter(h, _VARIABLES[key[0]]) for key, h in handles.items()}
            self._set_table = {
                table: self._setter(graph.get_tensor_by_name(f"{table.name}:0"), tf.float32)
                for table in parts.tables
            }

    def calibrate(self, requests: Mapping[str, list[Request]]) -> Ranges:
        """Measures the range of each layer's input columns, and uses it from then on."""
        seen = {
            layer: np.zeros(layer.shape[0], np.float32) for layer in self._parts.distinct_layers
        }
        self._set_all("measured", seen)
        self._set_all("ranges", {layer: np.ones_like(zeros) for layer, zeros in seen.items()})
        self.choose({}, ())
        for signature, request in ((s, r) for s, each in requests.items() for r in each):
            self.server.run(signature, request)
            for number, measured in self.server.session.run(self._measured).items():
                layers = self._regions[number]
                ends = list(accumulate(layer.shape[0] for layer in layers))
                for layer, part in zip(layers, np.split(measured, ends[:-1]), strict=True):
                    seen[layer] = np.maximum(seen[layer], np.where(np.isfinite(part), part, 0))
        for layer, largest in seen.items():
            typical = np.median(largest[largest > 0]) if largest.any() else np.float32(1)
            seen[layer] = np.maximum(largest, _LEAST_SHARE_OF_MEDIAN * typical)
        self._set_all("ranges", seen)
        return seen

    def choose(self, forms: Mapping[Layer, Form], tables: Collection[Table]) -> None:
        for number, layers in self._regions.items():
            self._set["forms", number]([int(forms.get(layer, Form.NOTHING)) for layer in layers])
        for table in self._narrow_tables ^ set(tables):
            values = table.read(self._parts.plan.model)
            self._set_table[table](rows.rounded(values, table.dtype) if table in tables else values)
        self._narrow_tables = set(tables)

    def _set_all(self, role: str, ranges: Ranges) -> None:
        for number, layers in self._regions.items():
            self._set[role, number](joined(ranges, layers))

    def _setter(self, handle: Any, dtype: Any) -> Callable[[object], object]:
        value = tf.compat.v1.placeholder(dtype)
        assign = tf.raw_ops.AssignVariableOp(resource=handle, value=value)
        return lambda array: self.server.session.run(assign, {value: array})


def _handle(role: str, region: int) -> dict[str, Any]:
    name = f"pengdnn_probe_{role}_{region}"
    return {"dtype": _VARIABLES[role], "shape": tf.TensorShape([None]), "shared_name": name}
