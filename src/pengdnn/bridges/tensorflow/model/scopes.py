"""The graphs that a model's signatures run: the top graph, and each function that it calls."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from pengdnn.bridges.tensorflow.model.body import ARGUMENT, Body, Library, Node, Tensor, read_graph
from pengdnn.bridges.tensorflow.model.inlining import (
    V1_CONTROL_FLOW,
    hand_on_waits,
    loosen_order,
    read_inlined,
)
from pengdnn.bridges.tensorflow.model.saved_model import SavedModel, tensor_names
from pengdnn.bridges.tensorflow.model.variables import READERS, VARIABLES, written_variables


@dataclass(frozen=True)
class Entry:
    """How a signature enters a graph."""

    roots: list[str]
    """Nodes that it needs, besides a function's own results and effects."""
    cut: frozenset[str] = frozenset()
    """Nodes that it feeds, and whose inputs it therefore does not need."""


@dataclass
class Scope:
    name: str
    body: Body
    library: Library
    results: list[Tensor]
    written: set[str]
    """The top graph's variables that some signature writes."""
    fed: set[str] = field(default_factory=set)
    outer: dict[str, Node] = field(default_factory=dict)
    """For a function's arguments, the top graph's node that every caller passes."""
    callers: list[str] = field(default_factory=list)
    entries: dict[str, Entry] = field(default_factory=dict)
    signatures: dict[str, frozenset[str]] = field(default_factory=dict)
    """For each node that is served, the signatures that need it. Predecessors come first."""

    retired: set[str] = field(default_factory=set)
    """Nodes that an edit added or served, and that no signature needs now."""
    refusals: dict[str, str] = field(default_factory=dict)
    """Why a loop stays."""

    def trace(self) -> None:
        """Finds what is served. Call it again after an edit."""
        needed: dict[str, frozenset[str]] = defaultdict(frozenset)
        own = self.function_roots()
        for signature, entry in self.entries.items():
            for node in self.body.ancestors(entry.roots + own, entry.cut):
                needed[node.name] |= {signature}
        order = self.body.walk(needed, lambda node: [n for n in node.predecessors if n in needed])
        self.signatures = {node.name: needed[node.name] for node in order}

    def function_roots(self) -> list[str]:
        if self.body.function is None:
            return []
        effects = (node.name for node in self.body.nodes.values() if self.has_effect(node))
        return [*(tensor.node for tensor in self.body.results), *self.body.must_run, *effects]

    def served(self) -> list[Node]:
        return [self.body.nodes[name] for name in self.signatures]

    def source(self, node: Node) -> Node:
        return self.outer.get(node.name, node)

    def is_weight(self, node: Node) -> bool:
        source = self.source(node)
        if source.name in self.fed or source.controls:
            return False
        is_local = source is node and self.body.function is not None
        return source.op == "Const" or (
            source.op in VARIABLES and not is_local and source.name not in self.written
        )

    def has_effect(self, node: Node) -> bool:
        if node.op in READERS:
            return not self.is_weight(self.body.nodes[node.inputs[0].node])
        takes_reference = any(argument.is_ref for argument in node.definition.input_arg)
        return bool(node.definition.is_stateful) or takes_reference

    def gates(self) -> dict[str, frozenset[Tensor]]:
        """The nearest edges of TF1 control flow above each node, which decide when it runs."""
        gates: dict[str, frozenset[Tensor]] = defaultdict(frozenset)
        for node in self.served():
            for edge in [*node.inputs, *(Tensor(name, -1) for name in node.controls)]:
                is_gate = self.body.nodes[edge.node].op in V1_CONTROL_FLOW
                gates[node.name] |= {edge} if is_gate else gates[edge.node]
        return gates


def scopes_of(model: SavedModel, library: Library) -> Iterator[Scope]:
    top = _top_scope(model, library)
    yield top
    calls: dict[str, list[Node]] = defaultdict(list)
    for node in top.served():
        if callee := library.callee(node):
            calls[callee.signature.name].append(node)
    references = library.references(top.body)
    for name, callers in calls.items():
        body = read_inlined(library.functions[name], library)
        yield _function_scope(body, callers, top, is_private=references[name] == len(callers))


def _top_scope(model: SavedModel, library: Library) -> Scope:
    scope = Scope(
        "the top graph", read_graph(model.meta_graph.graph_def, library), library, [], set()
    )
    for name, signature in model.signatures.items():
        feeds, fetches = (
            [Tensor.parse(n) for _, info in sorted(side.items()) for n in tensor_names(info)]
            for side in (signature.inputs, signature.outputs)
        )
        fed = {tensor.node for tensor in feeds}
        scope.fed |= fed
        scope.results += fetches
        # A node with several outputs still runs when just one of them is fed.
        cut = frozenset(n.name for n in scope.body.walk(fed, lambda _: []) if len(n.ports) == 1)
        scope.entries[name] = Entry([tensor.node for tensor in fetches], cut)
    hand_on_waits(scope.body, [*scope.results, *map(Tensor, scope.fed)])
    scope.trace()
    scope.written = written_variables(scope.body, scope.served(), library)
    return scope


def _function_scope(body: Body, callers: list[Node], top: Scope, is_private: bool) -> Scope:
    """Arguments are traced to the top graph only if `is_private`: nothing else calls it."""
    scope = Scope(body.function.signature.name, body, top.library, body.results, top.written)
    scope.callers = [call.name for call in callers]
    arguments = [node for node in body.nodes.values() if node.op == ARGUMENT]
    for position, argument in enumerate(arguments):
        first, *others = {call.inputs[position] for call in callers}
        source = top.body.nodes[first.node]
        if is_private and not others and (source.name not in top.fed or source.op == "Placeholder"):
            scope.outer[argument.name] = source
    loosen_order(body, scope.has_effect)
    hand_on_waits(body, body.results)
    scope.entries = {
        name: Entry([]) for call in callers for name in sorted(top.signatures[call.name])
    }
    scope.trace()
    return scope
