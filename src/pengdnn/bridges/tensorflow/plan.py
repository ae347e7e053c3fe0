"""What fuses in a model and what stays, and the edit that makes it so."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from tensorflow.python.framework import op_def_registry

from pengdnn.bridges.tensorflow.analysis import SOURCES, Analysis
from pengdnn.bridges.tensorflow.body import ARGUMENT, Library, Node, write_function, write_graph
from pengdnn.bridges.tensorflow.named_variables import add_session_twin
from pengdnn.bridges.tensorflow.op_library import OP_NAME
from pengdnn.bridges.tensorflow.regions import Region, regions_of
from pengdnn.bridges.tensorflow.rewrite import replace_regions
from pengdnn.bridges.tensorflow.saved_model import SavedModel
from pengdnn.bridges.tensorflow.scopes import Scope, scopes_of
from pengdnn.bridges.tensorflow.sparse import densify
from pengdnn.graph import ir

_PLUMBING = (*SOURCES, "NoOp", "Identity", OP_NAME)


@dataclass(frozen=True)
class Stay:
    op: str
    reason: str
    nodes: list[str]


class Plan:
    def __init__(self, model: SavedModel, signatures: Collection[str] | None = None) -> None:
        self.model, self._library = model, Library(model.meta_graph)
        self.regions: list[Region] = []
        self.id_limits: dict[str, int] = {}
        """By the top graph's input node: the rows of the smallest table that it indexes."""
        self._nodes: list[Node] = []
        self._scopes = list(scopes_of(model, self._library))
        self._edited: set[str] = set()
        self.nodes_before = self.nodes_after = 0
        allowed = model.signatures if signatures is None else signatures
        stays: dict[tuple[str, str], list[str]] = defaultdict(list)

        for scope in self._scopes:
            self.nodes_before += sum(node.op != ARGUMENT for node in scope.served())
            densify(scope, self._library, allowed)
            analysis = Analysis(scope)
            for node in scope.served():
                analysis.visit(node)
            self._note_id_limits(analysis)
            regions = regions_of(analysis, allowed)
            if regions:
                self._nodes += replace_regions(analysis, regions, self._library, model.meta_graph)
                self.regions += regions
                self._edited.add(scope.name)
            for node in self._running(scope):
                self.nodes_after += node.op != ARGUMENT
                is_followed = scope.body.function is None and self._library.callee(node)
                if node.op not in _PLUMBING and not is_followed:
                    reason = analysis.reasons.get(node.name, "a node that stays reads it")
                    stays[node.op, reason].append(node.name)

        self.stays = sorted(
            (Stay(*key, nodes) for key, nodes in stays.items()), key=lambda s: -len(s.nodes)
        )

    @property
    def signatures(self) -> set[str]:
        """Those that run a region."""
        return {name for region in self.regions for name in region.signatures}

    def apply(self, programs: Sequence[Sequence[bytes]]) -> SavedModel:
        """A copy of the model with its protobuf edited. A region has a program for each target."""
        for node, images in zip(self._nodes, programs, strict=True):
            node.proto.attr["programs"].list.s[:] = images
        model = self.model.copy()
        graph = model.meta_graph.graph_def
        top, *functions = self._scopes
        edited = {scope.name: scope for scope in functions if scope.name in self._edited}
        if top.name in self._edited:
            write_graph(top.body, graph)
        for function in graph.library.function:
            if scope := edited.get(function.signature.name):
                write_function(scope.body, function)
        if model.meta_graph.HasField("object_graph_def"):
            for scope in edited.values():
                add_session_twin(model.meta_graph, scope)
        listed = model.meta_graph.meta_info_def.stripped_op_list.op
        if self.regions and all(op.name != OP_NAME for op in listed):
            listed.append(op_def_registry.get(OP_NAME))
        return model

    @staticmethod
    def _running(scope: Scope) -> Iterator[Node]:
        body = scope.body
        if body.function is not None:
            return (n for n in body.nodes.values() if n.name in scope.signatures or n.op == OP_NAME)
        return iter(body.ancestors((tensor.node for tensor in scope.results), scope.fed))

    def _note_id_limits(self, analysis: Analysis) -> None:
        scope = analysis.scope
        sources = {v: t.node for t, v in reversed(analysis.values.items())}
        for value in ir.in_order(analysis.values.values()):
            if isinstance(value.op, ir.Gather):
                table, ids = value.operands
                rows = table.shape[value.op.axis]
                for leaf in ir.in_order([ids]):
                    if isinstance(leaf.op, ir.Input) and isinstance(rows, int):
                        name = scope.source(analysis.nodes[sources[leaf]]).name
                        self.id_limits[name] = min(rows, self.id_limits.get(name, rows))
