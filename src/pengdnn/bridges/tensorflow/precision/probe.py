"""Runs the trials of the precision search in a session.

The probe's regions hold each layer in every form. Variables of its own pick the forms and carry
the ranges in and out, since a session can reach a variable from outside any function.
"""

import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from pengdnn.bridges.tensorflow.check import Transcript
from pengdnn.bridges.tensorflow.model.saved_model import link_with_protobuf
from pengdnn.bridges.tensorflow.model.serving import Server
from pengdnn.bridges.tensorflow.plan import Plan
from pengdnn.compiler import compile_graph
from pengdnn.ir import Graph
from pengdnn.precision.answers import Answer
from pengdnn.requests.fitting import Request
from pengdnn.targets import host_target

_VARIABLES = {"ranges": tf.float32, "forms": tf.int32, "measured": tf.float32}


@contextmanager
def loaded_probe(
    plan: Plan, graphs: Sequence[Graph], switchable: Collection[int], transcript: Transcript
) -> Iterator["SessionProbe"]:
    """Adds the probe's variables to the plan, which is then of no other use."""
    for number in switchable:
        place = plan.places[number]
        ranges, forms, measured = (place.add_handle(_handle(role, number)) for role in _VARIABLES)
        place.add_input(ranges)
        place.add_input(forms)
        place.assign_new_output(measured)
    programs = [[compile_graph(graph, host_target())] for graph in graphs]
    with tempfile.TemporaryDirectory() as folder:
        link_with_protobuf(plan.apply(programs), Path(folder))
        with Server(Path(folder)) as server:
            yield SessionProbe(server, {n: graphs[n] for n in switchable}, transcript)


class SessionProbe:
    def __init__(self, server: Server, graphs: Mapping[int, Graph], transcript: Transcript) -> None:
        self._server, self._transcript = server, transcript
        self._assignments: dict[str, tuple[Any, Any]] = {}
        """By the name of a handle: the op that assigns to it, and the placeholder that it reads."""
        with server.session.graph.as_default():
            self._handles = {
                (role, number): tf.raw_ops.VarHandleOp(**_handle(role, number))
                for role in _VARIABLES
                for number in graphs
            }
            self._measured = {
                number: tf.raw_ops.ReadVariableOp(
                    resource=self._handles["measured", number], dtype=tf.float32
                )
                for number in graphs
            }
        for number, graph in graphs.items():  # A region is read even before a request has run it.
            shape: Any = graph.outputs[-1].shape
            self._assign(self._handles["measured", number], np.zeros(shape, np.float32))

    def set_ranges(self, region: int, ranges: NDArray[np.float32]) -> None:
        self._assign(self._handles["ranges", region], ranges)

    def set_forms(self, region: int, forms: NDArray[np.int32]) -> None:
        self._assign(self._handles["forms", region], forms)

    def set_table(self, name: str, values: NDArray[np.float32]) -> None:
        self._assign(self._server.session.graph.get_tensor_by_name(f"{name}:0"), values)

    def measure(self, signature: str, request: Request) -> dict[int, NDArray[np.float32]]:
        self._server.run(signature, request)
        return dict(self._server.session.run(self._measured))

    def checked_answers(self) -> list[Answer]:
        return self._transcript.judge(self._transcript.replay(self._server))

    def answers(self, max_error: float) -> list[Answer]:
        return self._transcript.replay(self._server, max_error).answers

    def is_limited(self, answer: Answer) -> bool:
        return self._transcript.is_limited(answer)

    def _assign(self, handle: Any, array: NDArray[Any]) -> None:
        if handle.name not in self._assignments:
            with handle.graph.as_default():
                value = tf.compat.v1.placeholder(array.dtype)
                assign = tf.raw_ops.AssignVariableOp(resource=handle, value=value)
            self._assignments[handle.name] = assign, value
        assign, value = self._assignments[handle.name]
        self._server.session.run(assign, {value: array})


def _handle(role: str, region: int) -> dict[str, Any]:
    name = f"pengdnn_probe_{role}_{region}"
    return {"dtype": _VARIABLES[role], "shape": tf.TensorShape([None]), "shared_name": name}
