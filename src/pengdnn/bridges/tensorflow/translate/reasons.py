"""Says why a node stays with TensorFlow, which is often because another one does."""

from collections.abc import Container

from pengdnn.bridges.tensorflow.model.body import Node
from pengdnn.bridges.tensorflow.model.scopes import Scope
from pengdnn.bridges.tensorflow.translate.analysis import SHAPE_KEEPING, Analysis
from pengdnn.ir import Unsupported
from pengdnn.partition.roles import Role


class Unfollowed(Unsupported):
    """A pass knows too little of an input. If it refused that input's node, the cause is there."""


def reason_for(analysis: Analysis, node: Node) -> str:
    """If a pass tried to replace the node, its reason is preferred, as it is more specific."""
    own = analysis.reasons.get(node.name, "a node that stays reads it")
    if analysis.roles.get(node.name) is not Role.HOST or node.op in SHAPE_KEEPING:
        return own
    return analysis.scope.refusals.get(node.name, own)


def blamed(analysis: Analysis, node: Node) -> str:
    """Words for the reason of another node, which stays because this one does."""
    return f"{node.op} stays, as {reason_for(analysis, node)}"


class Refusals:
    """Gives the scope the reasons of one pass, which replaces `ops` and follows other nodes."""

    def __init__(self, scope: Scope, ops: Container[str]) -> None:
        self._scope, self._ops = scope, ops
        self._causes: dict[str, str] = {}

    def note(self, node: Node, refusal: Unsupported) -> None:
        reason, cause = str(refusal), f"{node.op} stays, as {refusal}"
        if isinstance(refusal, Unfollowed):
            cause = next((self._causes[t.node] for t in node.inputs if t.node in self._causes), "")
            reason = cause or reason
        if node.op in self._ops:
            self._scope.refusals[node.name] = reason
            cause = cause or f"{node.op} stays, as {reason}"
        if cause:
            self._causes[node.name] = cause

    def blame_readers(self, followed: Container[str]) -> None:
        """After the pass, for the nodes that it could have replaced and that are still needed."""
        kept_by: dict[str, str] = {}
        for node in reversed(self._scope.served()):
            cause = self._causes.get(node.name) or f"{node.op} reads it as it is"
            if node.name in followed:
                cause = kept_by.get(node.name, "it is a result")
                self._scope.refusals.setdefault(node.name, cause)
            for tensor in node.inputs:
                if tensor.node not in kept_by or node.name in self._causes:
                    kept_by[tensor.node] = cause
