"""The graphs that a model's signatures run: the top graph, and each function that it calls."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from pengdnn.bridges.tensorflow.body import ARGUMENT, Body, Library, Node, Tensor, read_graph
from pengdnn.bridges.tensorflow.inlining import V1_CONTROL_FLOW, loosen_order, read_inlined
from pengdnn.bridges.tensorflow.saved_model import SavedModel, tensor_names
from pengdnn.bridges.tensorflow.variables import READERS, VARIABLES, written_variables


@dataclass
class Scope:
    name: str
    body: Body
    results: list[Tensor]
    written: set[str]
    """The top graph's variables that some signature writes."""
    fed: set[str] = field(default_factory=set)
    signatures: dict[str, frozenset[str]] = field(default_factory=dict)
    """For each node that is served, the signatures that need it."""
    outer: dict[str, Node] = field(default_factory=dict)
    """For a function's arguments, the top graph's node that every caller passes."""
    callers: list[str] = field(default_factory=list)

    def served(self) -> list[Node]:
        return self.body.walk(
            self.signatures, lambda node: [n for n in node.predecessors if n in self.signatures]
        )

    def source(self, node: Node) -> Node:
        return self.outer.get(node.name, node)

    def is_weight(self, node: Node) -> bool:
        source = self.source(node)
        if source.name in self.fed or source.controls:
            return False
        is_ours = source is node and self.body.function is not None
        return source.op == "Const" or (
            source.op in VARIABLES and not is_ours and source.name not in self.written
        )

    def has_effect(self, node: Node) -> bool:
        if node.op in READERS:
            return not self.is_weight(self.body.nodes[node.inputs[0].node])
        takes_reference = any(argument.is_ref for argument in node.definition.input_arg)
        return bool(node.definition.is_stateful) or takes_reference

    def contexts(self) -> dict[str, Hashable]:
        """Nodes may share a region only if they always run together, which equal contexts mean."""
        gates: dict[str, frozenset[Tensor]] = {}
        for node in self.served():
            edges = [*node.inputs, *(Tensor(name, -1) for name in node.controls)]
            gates[node.name] = frozenset[Tensor]().union(
                *(
                    [edge]
                    if self.body.nodes[edge.node].op in V1_CONTROL_FLOW
                    else gates.get(edge.node, ())
                    for edge in edges
                )
            )
        return {name: (self.signatures[name], gate) for name, gate in gates.items()}


def scopes_of(model: SavedModel, library: Library) -> Iterator[Scope]:
    top = _top_scope(model, library)
    yield top
    calls: dict[str, list[Node]] = defaultdict(list)
    for node in top.served():
        if callee := library.callee(node):
            calls[callee.signature.name].append(node)
    for name, sites in calls.items():
        yield _function_scope(read_inlined(library.functions[name], library), sites, top)


def _top_scope(model: SavedModel, library: Library) -> Scope:
    scope = Scope("the top graph", read_graph(model.meta_graph.graph_def, library), [], set())
    for name, signature in model.signatures.items():
        feeds, fetches = (
            [Tensor.parse(n) for _, info in sorted(side.items()) for n in tensor_names(info)]
            for side in (signature.inputs, signature.outputs)
        )
        fed = {tensor.node for tensor in feeds}
        scope.fed |= fed
        scope.results += fetches
        # A node with several outputs still runs when just one of them is fed.
        cut = {node.name for node in scope.body.walk(fed, lambda _: []) if len(node.ports) == 1}
        for node in scope.body.ancestors((tensor.node for tensor in fetches), cut):
            scope.signatures[node.name] = scope.signatures.get(node.name, frozenset()) | {name}
    scope.written = written_variables(scope.body, scope.served(), library)
    return scope


def _function_scope(body: Body, sites: list[Node], top: Scope) -> Scope:
    scope = Scope(body.function.signature.name, body, body.results, top.written)
    scope.callers = [site.name for site in sites]
    arguments = [node for node in body.nodes.values() if node.op == ARGUMENT]
    for position, argument in enumerate(arguments):
        first, *others = {site.inputs[position] for site in sites}
        source = top.body.nodes[first.node]
        if not others and (source.name not in top.fed or source.op == "Placeholder"):
            scope.outer[argument.name] = source
    loosen_order(body, scope.has_effect)
    roots = [
        *(tensor.node for tensor in body.results),
        *body.must_run,
        *(node.name for node in body.nodes.values() if scope.has_effect(node)),
    ]
    signatures = frozenset[str]().union(*(top.signatures[site.name] for site in sites))
    scope.signatures = {node.name: signatures for node in body.ancestors(roots)}
    return scope
