"""Finds the variables that a signature may write. All others are weights."""

from collections.abc import Iterable, Iterator
from functools import cache

from pengdnn.bridges.tensorflow.model.body import CALLS, Body, Library, Node, read_function

READERS = (
    "ReadVariableOp",
    "ResourceGather",
    "ResourceGatherNd",
    "VarIsInitializedOp",
    "VariableShape",
    "LookupTableFindV2",
    "LookupTableSizeV2",
)
VARIABLES = ("VarHandleOp", "VariableV2", "Variable", "HashTableV2")


def written_variables(top: Body, served: Iterable[Node], library: Library) -> set[str]:
    """Names of variable nodes. A handle counts as written unless its every use is a known read."""

    @cache
    def written_arguments(name: str) -> set[int]:
        body = read_function(library.functions[name], library)
        written = {tensor.node for tensor in body.results} | set(escapes(body, body.nodes.values()))
        arguments = body.function.signature.input_arg
        return {position for position, argument in enumerate(arguments) if argument.name in written}

    def escapes(body: Body, nodes: Iterable[Node]) -> Iterator[str]:
        for node in nodes:
            if node.op in CALLS and node.attr("f").func.name in library.functions:
                positions = written_arguments(node.attr("f").func.name)
            else:
                read_only = node.attr("_read_only_resource_inputs")
                positions = set(range(len(node.inputs))) - set(
                    read_only.list.i if read_only else ()
                )
            takes_reference = any(argument.is_ref for argument in node.definition.input_arg)
            for tensor in (node.inputs[position] for position in positions):
                is_reference = body.nodes[tensor.node].op in ("VariableV2", "Variable")
                if takes_reference if is_reference else node.op not in READERS:
                    yield tensor.node

    def storage(node: Node) -> object:
        return node.attr("shared_name").s or node.name

    variables = [node for node in top.nodes.values() if node.op in VARIABLES]
    escaped = set(escapes(top, served))
    written = {storage(node) for node in variables if node.name in escaped}
    return {node.name for node in variables if storage(node) in written}
