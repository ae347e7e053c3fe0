"""Translates a region's nodes again, now with inputs wherever a tensor comes from outside.

The analysis's late sizes mean nothing here. A draft measures its own where it makes the tensor,
and otherwise reads them off an input.
"""

import numpy as np

from pengdnn import ir
from pengdnn.bridges.tensorflow.model.body import Node, Tensor
from pengdnn.bridges.tensorflow.translate.analysis import Analysis
from pengdnn.bridges.tensorflow.translate.late import is_late, measured, sizes_in
from pengdnn.bridges.tensorflow.translate.ops import FOLDERS
from pengdnn.bridges.tensorflow.translate.ops.call import Call, Known
from pengdnn.ir import Builder, Check, Unsupported, Value
from pengdnn.ir.late import late_in
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size, symbol, symbols_in
from pengdnn.partition.roles import Role
from pengdnn.partition.sizes import bind_sizes


class Severed(Exception):
    """A node fuses only together with earlier ones, and a region's border lies between."""

    def __init__(self, node: str, reason: str) -> None:
        self.node, self.reason = node, reason


class Draft:
    def __init__(self, analysis: Analysis, nodes: list[Node]) -> None:
        self.analysis, self.nodes, self.build = analysis, nodes, Builder()
        self.inputs: dict[Tensor, None] = {}
        self._values: dict[Tensor, Value] = {}
        self._known: dict[Tensor, Known] = {}
        self._given_sizes: dict[Size, Size] = {}
        for node in (node for node in nodes if not analysis.only_folds(node.name)):
            try:
                self._translate(node)
            except Unsupported as refusal:
                raise Severed(node.name, str(refusal)) from None
        self.bind_remaining_sizes()

    def constant(self, tensor: Tensor) -> Known | None:
        return self.analysis.constant(tensor)

    def known(self, tensor: Tensor) -> Known | None:
        known = self.analysis.known(tensor)
        if known is None or not is_late(known):
            return known
        if tensor not in self._known:
            node = self.analysis.nodes[tensor.node]
            if self.analysis.only_folds(node.name):
                own = np.array(FOLDERS[node.op](Call(node, self)), object)
                self._known[tensor] = (
                    np.array(own[tensor.port], object) if node.op == "Unpack" else own
                )
            else:
                self._known[tensor] = measured(self.build, self.value(tensor), known)
        return self._known[tensor]

    def shape(self, tensor: Tensor) -> Shape:
        shape = self.analysis.shape(tensor)
        return self.value(tensor).shape if late_in(shape) else shape

    def given_shape(self, tensor: Tensor) -> Shape:
        def own(size: Size) -> Size:
            fresh = symbol(f"given{len(self._given_sizes)}")
            return self._given_sizes.setdefault(size, fresh) if late_in([size]) else size

        return tuple(map(own, self.analysis.shape(tensor)))

    def value(self, tensor: Tensor) -> Value:
        if tensor not in self._values:
            analysis = self.analysis
            if analysis.roles[tensor.node] is Role.FREE and not analysis.only_folds(tensor.node):
                self._translate(analysis.nodes[tensor.node])
            else:
                value = self._values[tensor] = analysis.outside_value(
                    self, tensor, self._name(tensor)
                )
                self.inputs |= {tensor: None} if isinstance(value.op, ir.Input) else {}
        return self._values[tensor]

    def require_shape(self, tensor: Tensor) -> Value:
        """Makes the tensor an input, of which the program reads the shape but no element."""
        value = self.build.input(self._name(tensor), DType.ANY, self.given_shape(tensor))
        self.inputs[tensor] = None
        return value

    def checks_of_shapes(self) -> list[Check]:
        """Those that mean the same in any draft."""
        origins = self.analysis.origins
        return [
            check
            for check in self.build.checks
            if all(
                a in origins for size in (check.actual, check.expected) for a in symbols_in(size)
            )
        ]

    def source(self, tensor: Tensor) -> str:
        return self.analysis.scope.source(self.analysis.nodes[tensor.node]).name

    def bind_remaining_sizes(self) -> None:
        """A size that no input has as a plain dimension is read off the tensor it came from."""
        graph, origins = self.build.graph(*self._values.values()), self.analysis.origins
        values = graph.values()
        sizes = [size for value in (*values, *graph.inputs) for size in value.shape]
        sizes += [value.op.start for value in values if isinstance(value.op, ir.Slice)]
        sizes += [size for check in graph.checks for size in (check.actual, check.expected)]
        atoms = (a for size in dict.fromkeys(sizes) for a in symbols_in(size) if a in origins)
        bind_sizes(self.build, (a.size for a in atoms), lambda a: self.require_shape(origins[a]))

    def _translate(self, node: Node) -> None:
        for port, value in enumerate(self.analysis.translate(node, self)):
            tensor = Tensor(node.name, port)
            if late_in(value.shape) and tensor in self.analysis.values:
                # The analysis saw further back, so other nodes may rest on a size that it knows.
                pairs = zip(value.shape, self.analysis.shape(tensor), strict=True)
                shape = tuple(own if late_in([size]) else size for own, size in pairs)
                value = self.build.assume(value, shape, "a length is not what it should be")
            self._values[tensor] = value
            if (sizes := sizes_in(value, node, self)) is not None:
                self._known[tensor] = sizes

    def _name(self, tensor: Tensor) -> str:
        return f"input {len(self.inputs)} ({Tensor(self.source(tensor), tensor.port)})"
