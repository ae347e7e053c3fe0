"""What fuses in a model and what stays, and the edit that makes it so."""

from collections import defaultdict
from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass, replace

from tensorflow.python.framework import op_def_registry

from pengdnn.bridges.tensorflow.model.body import (
    ARGUMENT,
    Library,
    Node,
    write_function,
    write_graph,
)
from pengdnn.bridges.tensorflow.model.limits import bounded_chains, check_limits, check_paths
from pengdnn.bridges.tensorflow.model.saved_model import SavedModel
from pengdnn.bridges.tensorflow.model.scopes import Scope, scopes_of
from pengdnn.bridges.tensorflow.model.variables import VARIABLES
from pengdnn.bridges.tensorflow.op_library import OP_NAME
from pengdnn.bridges.tensorflow.partition.drafts import Severed
from pengdnn.bridges.tensorflow.partition.regions import Region, regions_of
from pengdnn.bridges.tensorflow.prepare.grappler import BY_SHAPES, follow_grappler, guard_ports
from pengdnn.bridges.tensorflow.prepare.loops import Loops
from pengdnn.bridges.tensorflow.prepare.stand_ins import StandIns
from pengdnn.bridges.tensorflow.prepare.unrolling import unroll
from pengdnn.bridges.tensorflow.translate.analysis import SOURCES, Analysis
from pengdnn.bridges.tensorflow.translate.chains import Chains
from pengdnn.bridges.tensorflow.translate.ids import id_limits
from pengdnn.bridges.tensorflow.translate.reasons import reason_for
from pengdnn.bridges.tensorflow.write.places import Place
from pengdnn.bridges.tensorflow.write.rewrite import replace_regions
from pengdnn.bridges.tensorflow.write.session_graph import (
    is_never_inlined,
    streamline,
    streamline_tf1,
)

_PLUMBING = (*SOURCES, "NoOp", "Identity", "Snapshot", OP_NAME)


@dataclass(frozen=True)
class Stay:
    op: str
    reason: str
    nodes: list[str]


@dataclass(frozen=True)
class Outline:
    """A node, as far as reports need it."""

    name: str
    op: str
    inputs: list[str]
    is_stored: bool
    is_followed: bool
    """It calls a function that is a scope of its own."""
    is_fused: bool = False
    reason: str = ""


class Plan:
    def __init__(self, model: SavedModel, signatures: Collection[str] | None = None) -> None:
        """Only what `signatures` need is fused, which by default is all."""
        check_limits(model)
        self.model, self._library = model, Library(model.meta_graph)
        self.regions: list[Region] = []
        self.places: list[Place] = []
        """Where each region's op is in the model."""
        self.id_limits: dict[str, int] = {}
        """By the top graph's input node: the rows of the smallest table that it indexes."""
        self.nodes_before = self.nodes_after = 0
        self.outlines: dict[str, list[Outline]] = {}
        self._stays: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._allowed = model.signatures if signatures is None else signatures
        self._scopes = list(scopes_of(model, self._library))
        self._edited: list[Scope] = []
        self._whole_calls: set[str] = set()
        self._chains = Chains(self._library)
        for scope in self._scopes:
            check_paths(scope)
            with bounded_chains():
                self._plan(scope, self._allowed)

    def afresh(self) -> "Plan":
        """The same plan, without what has since been added to its places."""
        return Plan(self.model, self._allowed)

    @property
    def signatures(self) -> set[str]:
        """The signatures that run a region."""
        return {name for region in self.regions for name in region.signatures}

    @property
    def stays(self) -> list[Stay]:
        stays = (Stay(op, reason, nodes) for (op, reason), nodes in self._stays.items())
        return sorted(stays, key=lambda stay: -len(stay.nodes))

    def read_by_host(self) -> set[str]:
        """The nodes, such as variables, that a signature's unfused nodes work on."""
        return {
            scope.source(scope.body.nodes[tensor.node]).name
            for scope in self._scopes
            for node in scope.served()
            if node.op != OP_NAME and not self._is_followed(scope, node)
            for tensor in node.inputs
        }

    def apply(self, programs: Sequence[Sequence[bytes]]) -> SavedModel:
        """A copy of the model with its protobuf edited. A region has a program for each target."""
        for place, images in zip(self.places, programs, strict=True):
            place.fill(images)
        model = self.model.copy()
        meta_graph, functions = model.meta_graph, Library(model.meta_graph).functions
        for scope in self._edited:
            if scope.body.function is None:
                write_graph(scope.body, meta_graph.graph_def)
            else:
                write_function(scope.body, functions[scope.name])
        if meta_graph.HasField("object_graph_def"):
            calls = [name for scope in self._edited for name in scope.callers]
            streamline(meta_graph, calls, self._whole_calls)
        elif self.regions:
            streamline_tf1(meta_graph)
        if self.regions and not model.uses(OP_NAME):
            meta_graph.meta_info_def.stripped_op_list.op.append(op_def_registry.get(OP_NAME))
        return model

    def _plan(self, scope: Scope, allowed: Container[str]) -> None:
        before = self._outline(scope)
        loops, stand_ins = Loops(scope), StandIns(scope, self._library)
        if any(signature in allowed for signature in scope.entries):
            loops.gather()
        with stand_ins.noting():
            unroll(scope, self._library, allowed)
        severed: dict[str, str] = {}
        while True:
            exact, left = follow_grappler(scope, self._library, self._chains, stand_ins.tensors)
            analysis = Analysis(scope, exact, left | severed)
            for node in scope.served():
                analysis.visit(node)
            try:
                regions = regions_of(analysis, stand_ins, allowed)
            except Severed as refusal:
                severed[refusal.node] = refusal.reason
                continue
            fused = {node.name for region in regions or () for node in region.nodes}
            if regions is not None and not loops.release(analysis, fused):
                break
        scope.refusals |= loops.reasons
        for name, rows in id_limits(analysis).items():
            self.id_limits[name] = min(rows, self.id_limits.get(name, rows))
        function = scope.body.function
        if function and BY_SHAPES in left.values() and is_never_inlined(function, self._library):
            self._whole_calls.update(scope.callers)

        after = before
        if regions:
            names = [f"pengdnn/region{len(self.regions) + i + 1}" for i in range(len(regions))]
            nodes = replace_regions(analysis, regions, names, self._library, self.model.meta_graph)
            loops.finish()
            guard_ports(scope, self._library, {node.name for node in nodes})
            self.places += [
                Place(scope, *pair, self._library) for pair in zip(nodes, regions, strict=True)
            ]
            self.regions += regions
            self._edited.append(scope)
            after = self._outline(scope)

        self.nodes_before += sum(node.op != ARGUMENT for node in before)
        self.nodes_after += sum(node.op != ARGUMENT for node in after)
        self._note_stays(analysis, before, after)

    def _note_stays(self, analysis: Analysis, before: list[Outline], after: list[Outline]) -> None:
        reasons = {}
        for node in after:
            if node.op not in _PLUMBING and not node.is_followed:
                reasons[node.name] = reason_for(analysis, analysis.nodes[node.name])
                self._stays[node.op, reasons[node.name]].append(node.name)
        remaining = {(node.name, node.op) for node in after if node.op != OP_NAME}
        for moment, nodes in (
            (("before", before), ("after", after)) if reasons or after != before else ()
        ):
            self.outlines[f"{analysis.scope.name}, {moment}"] = [
                replace(n, is_fused=(n.name, n.op) not in remaining, reason=reasons.get(n.name, ""))
                for n in nodes
                if not n.is_stored
            ]

    def _is_followed(self, scope: Scope, node: Node) -> bool:
        return scope.body.function is None and bool(self._library.callee(node))

    def _outline(self, scope: Scope) -> list[Outline]:
        return [
            Outline(
                node.name,
                node.op,
                node.predecessors,
                is_stored=scope.source(node).op in ("Const", *VARIABLES),
                is_followed=self._is_followed(scope, node),
            )
            for node in scope.served()
        ]
