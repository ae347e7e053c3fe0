"""Keeps track of the tensors that unrolling puts in the place of the model's own.

A stand-in equals its tensor only while shapes are as they were declared. A region checks that, and
can fall back on the model's own nodes. TensorFlow can do neither, so it gets those nodes back.
"""

from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from pengdnn.bridges.tensorflow.model.body import Library, Node, Tensor
from pengdnn.bridges.tensorflow.model.scopes import Scope
from pengdnn.bridges.tensorflow.prepare.new_nodes import alias
from pengdnn.bridges.tensorflow.translate.analysis import Analysis
from pengdnn.bridges.tensorflow.translate.reasons import blamed
from pengdnn.partition.roles import Role

_UNCHECKED = "TensorFlow would run nodes that hold only for the declared shapes"


class StandIns:
    def __init__(self, scope: Scope, library: Library) -> None:
        self._scope, self._library, self._nodes = scope, library, scope.body.nodes
        self.tensors: dict[str, Tensor] = {}
        """Each stand-in is an Identity node. By its name, the tensor that it stands for."""
        self.invented: set[str] = set()
        """The nodes that stand-ins are made from. The model has no tensors like theirs."""
        self._own: dict[str, Node] = {}

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Wraps a pass that rewires the scope, and marks each tensor that it replaces."""
        scope, known, results = self._scope, set(self._nodes), list(self._scope.results)
        self._own = {node.name: node.copy() for node in scope.served()}
        yield
        self.invented = {n.name for n in scope.served() if n.op != "Const"} - known
        made: dict[Tensor, Tensor] = {}

        def marked(own: Tensor, now: Tensor) -> Tensor:
            if now == own:
                return now
            if own not in made:
                made[own] = self._add(own, now)
            return made[own]

        for node in (node for node in scope.served() if node.name in self._own):
            node.inputs = list(map(marked, self._own[node.name].inputs, node.inputs))
        scope.results[:] = map(marked, results, scope.results)
        if made:
            scope.trace()

    def original(self, name: str) -> Node:
        """The node as it computes the model's own value."""
        if name in self.tensors:
            return replace(self._nodes[name], inputs=[self.tensors[name]])
        is_current = name in self._scope.signatures or name not in self._own
        return self._nodes[name] if is_current else self._own[name]

    def needs_a_region(self, node: Node) -> bool:
        """Whether the node, if TensorFlow ran it, could be wrong on shapes that the model takes."""
        return node.name in self.invented or node.name in self.tensors

    def withdraw_unguarded(self, analysis: Analysis, hosted: list[Node]) -> bool:
        """`hosted` are the nodes that no region runs. Returns whether the scope has changed."""
        unguarded = {node.name: node for node in hosted if self.needs_a_region(node)}
        if read := unguarded.keys() & self.tensors:
            # Regions make their own copy of a free node, and may go on doing so.
            are_free = all(analysis.roles[name] is Role.FREE for name in read)
            readers = hosted if are_free else self._scope.served()
            return self.withdraw(
                read, "TensorFlow would read its fused form, and cannot check the shapes", readers
            )
        causes: dict[str, str] = {}
        for node in self._scope.served():
            if node.name in unguarded and analysis.roles[node.name] is Role.HOST:
                own = blamed(analysis, node)
            else:
                own = _UNCHECKED if node.name in unguarded else ""
            is_made = node.name in self.invented or node.name in self.tensors
            earlier = (causes[name] for name in node.predecessors if is_made and name in causes)
            if cause := next(earlier, own):
                causes[node.name] = cause
        spoiled = sorted(causes.keys() & self.tensors)
        for name in spoiled:
            self.withdraw({name}, f"in its fused form, {causes[name]}", self._scope.served())
        return bool(spoiled)

    def withdraw(self, names: Container[str], reason: str, readers: Iterable[Node]) -> bool:
        """Has `readers`, and the results, take the model's own tensors again."""
        scope, restored = self._scope, list[str]()

        def own(tensor: Tensor) -> Tensor:
            if tensor.node not in names:
                return tensor
            restored.append(self.tensors[tensor.node].node)
            return self.tensors[tensor.node]

        for node in readers:
            node.inputs = list(map(own, node.inputs))
        scope.results[:] = map(own, scope.results)
        is_changed = bool(restored)
        while restored:
            if (name := restored.pop()) not in scope.signatures and name in self._own:
                self._nodes[name] = self._own.pop(name)
                scope.refusals.setdefault(name, reason)
                restored += self._nodes[name].predecessors
        served = set(scope.signatures)
        scope.trace()
        scope.retired = (scope.retired | served) - scope.signatures.keys()
        return is_changed

    def _add(self, own: Tensor, now: Tensor) -> Tensor:
        name = self._scope.body.unique_name(f"{own.node}/plain/Identity")
        self._nodes[name] = alias(name, self._own[own.node], own.port, now, self._library)
        self.tensors[name] = own
        return Tensor(name)
