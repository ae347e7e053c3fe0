from collections.abc import Container
from contextlib import suppress

from pengdnn.bridges.tensorflow.model.body import Library, Node, Tensor
from pengdnn.bridges.tensorflow.model.scopes import Scope
from pengdnn.bridges.tensorflow.prepare.sparse import contents, structure
from pengdnn.bridges.tensorflow.prepare.sparse.grids import GridWriter
from pengdnn.bridges.tensorflow.prepare.sparse.listed import (
    Coordinates,
    Listed,
    Positions,
    Scattered,
    Values,
)
from pengdnn.bridges.tensorflow.prepare.sparse.measuring import dense_shapes, measured
from pengdnn.bridges.tensorflow.prepare.sparse.step import Step, require
from pengdnn.bridges.tensorflow.translate.analysis import SHAPE_KEEPING, Analysis
from pengdnn.bridges.tensorflow.translate.ops import TRANSLATORS, Call
from pengdnn.bridges.tensorflow.translate.reasons import Refusals, Unfollowed
from pengdnn.ir import Unsupported
from pengdnn.jit.size import Shape

_RULES = structure.RULES | contents.RULES
_ENDS = (
    "SparseSegmentSum",
    "SparseSegmentMean",
    "SparseSegmentSqrtN",
    "SegmentSum",
    "SparseToDense",
    "SparseTensorDenseMatMul",
    "DynamicPartition",
    "Unique",
)
# The ops that have a dense form and no kernel.
_SPARSE = _RULES.keys() - {*TRANSLATORS, *SHAPE_KEEPING}


def densify(scope: Scope, library: Library, allowed: Container[str]) -> None:
    """Edits the scope. Whatever no rule follows keeps reading the sparse nodes, which then stay."""
    served = scope.served()
    if not any(node.op in _ENDS for node in served):
        return
    analysis, gates = Analysis(scope), scope.gates()
    writer = GridWriter(analysis, library)
    lists: dict[Tensor, Listed] = {}
    moved: dict[Tensor, Tensor] = {}
    shapes, refusals = dense_shapes(served), Refusals(scope, _SPARSE)
    for node in served:
        node.inputs = [moved.get(tensor, tensor) for tensor in node.inputs]
        analysis.visit(node)
        writer.stem, step = node.name, Step(node, writer, lists, Call(node, analysis))
        is_checked = any(signature in allowed for signature in scope.signatures[node.name])
        try:
            require(not gates[node.name], "it is inside a TF1 branch or loop")
            require(is_checked, "there is no request to check its signature")
            _follow(step, lists, moved)
        except Unsupported as refusal:
            is_sparse = node.op in _SPARSE or any(tensor in lists for tensor in node.inputs)
            refusals.note(node, refusal if is_sparse else Unfollowed())
        if gates[node.name] or not is_checked:
            continue
        for tensor in (Tensor(node.name, port) for port in range(len(node.ports))):
            if tensor in shapes and tensor not in moved:
                with suppress(Unsupported):
                    moved[tensor] = measured(writer, tensor)
    scope.followed = lists.keys() | moved
    scope.trace()
    scope.retired = analysis.roles.keys() - scope.signatures
    refusals.blame_readers({t.node for t in scope.followed if t not in scope.exact})


def _follow(step: Step, lists: dict[Tensor, Listed], moved: dict[Tensor, Tensor]) -> None:
    node, analysis = step.node, step.write.analysis
    scope = analysis.scope
    if node.op not in _RULES:
        if any(tensor in lists for tensor in node.inputs):
            raise Unsupported("it reads a sparse tensor, and has no dense form")
        return
    require(not node.controls, "it waits for another node")
    require(not scope.has_effect(node), "it reads something that a signature writes")
    require(node.name not in scope.fed, "a signature feeds it")
    for port, result in enumerate(_RULES[node.op](step)):
        tensor = Tensor(node.name, port)
        if isinstance(result, Listed):
            analysis.set_shape(tensor, _shape(step, result, node))
            lists[tensor] = result
        elif result and tensor not in scope.results:
            step.write.shape(result)  # Raises if the dense form is not understood.
            moved[tensor] = result
        elif result:
            scope.refusals[node.name] = "a signature names its output"


def _shape(step: Step, result: Listed, node: Node) -> Shape:
    """All lists of the same entries get one symbol for their length."""
    count = step.write.count_of(result.entries)
    if isinstance(result, Values):
        return count, *step.inner(result)
    if isinstance(result, Coordinates):
        return count, len(step.write.shape(result.grid))
    if isinstance(result, Scattered):
        return count, 2
    if isinstance(result, Positions) and node.op == "Where":
        return count, 1
    return (
        (count, *step.call.shape(0)[1:])
        if node.op in ("Identity", "Cast", "DynamicPartition")
        else (count,)
    )
