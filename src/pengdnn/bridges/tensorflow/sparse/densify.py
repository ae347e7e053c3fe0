from collections.abc import Container
from contextlib import suppress

from pengdnn.bridges.tensorflow.analysis import Analysis
from pengdnn.bridges.tensorflow.body import Library, Node, Tensor
from pengdnn.bridges.tensorflow.scopes import Scope
from pengdnn.bridges.tensorflow.sparse import contents, structure
from pengdnn.bridges.tensorflow.sparse.grids import GridWriter
from pengdnn.bridges.tensorflow.sparse.listed import (
    Coordinates,
    Listed,
    Positions,
    Scattered,
    Values,
)
from pengdnn.bridges.tensorflow.sparse.measuring import dense_shapes, measured
from pengdnn.bridges.tensorflow.sparse.step import Step
from pengdnn.bridges.tensorflow.translate import Call
from pengdnn.graph import Unsupported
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


def densify(scope: Scope, library: Library, allowed: Container[str]) -> None:
    """Edits the scope. Whatever no rule follows keeps reading the sparse nodes, which then stay."""
    served = scope.served()
    if not any(node.op in _ENDS for node in served):
        return
    analysis, gates = Analysis(scope), scope.gates()
    writer = GridWriter(analysis, library)
    lists: dict[Tensor, Listed] = {}
    moved: dict[Tensor, Tensor] = {}
    shapes = dense_shapes(served)
    for node in served:
        node.inputs = [moved.get(tensor, tensor) for tensor in node.inputs]
        analysis.visit(node)
        is_checked = any(signature in allowed for signature in scope.signatures[node.name])
        if gates[node.name] or not is_checked:
            continue
        writer.stem, step = node.name, Step(node, writer, lists, Call(node, analysis))
        is_plain = not (node.controls or scope.has_effect(node) or node.name in scope.fed)
        with suppress(Unsupported):
            results = _RULES[node.op](step) if is_plain and node.op in _RULES else []
            for port, result in enumerate(results):
                tensor = Tensor(node.name, port)
                if isinstance(result, Listed):
                    analysis.set_shape(tensor, _shape(step, result, node))
                    lists[tensor] = result
                elif result and tensor not in scope.results:
                    writer.shape(result)  # Raises if the dense form is not understood.
                    moved[tensor] = result
        for tensor in (Tensor(node.name, port) for port in range(len(node.ports))):
            if tensor in shapes and tensor not in moved:
                with suppress(Unsupported):
                    moved[tensor] = measured(writer, tensor)
    scope.trace()
    scope.retired = analysis.roles.keys() - scope.signatures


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
