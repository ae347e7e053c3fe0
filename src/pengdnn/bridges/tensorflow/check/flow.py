"""What a signature does with each input, and what each output is made from."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any

import tensorflow as tf

from pengdnn.bridges.tensorflow.check import ops
from pengdnn.bridges.tensorflow.model.body import Library, Node, Tensor, read_graph
from pengdnn.bridges.tensorflow.model.inlining import read_inlined, splice
from pengdnn.bridges.tensorflow.model.saved_model import (
    SavedModel,
    dense_inputs,
    functions_in,
    tensor_names,
)

# The names that ops give to their operands.
_SIZES = {
    *("shape", "dims", "dense_shape", "output_shape", "a_shape", "element_shape", "multiples"),
    *("size", "depth", "paddings", "start", "limit", "delta", "starts", "limits", "deltas"),
    *("num_elements", "num_segments", "segment_ids", "row_partition_tensors", "num_samples"),
    *("num", "num_rows", "num_cols"),
}
_IDS = {"indices", "sparse_indices", "a_indices", "seq_lengths", "begin", "end"}
_LOOPS = {"While", "StatelessWhile", "For", "Enter"}
_MEASURES = {"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"}
# However large their operands are, their results are not.
_BOUNDED = {*_MEASURES, *ops.COMPARISONS, "Bucketize", "ArgMax", "ArgMin", "Where", "AsString"}
_SCALING = {"Mul", "Div", "RealDiv", "DivNoNan", *ops.REMAINDERS, *ops.COMPARISONS}
_COMPUTING = {*_SCALING, *ops.FUNCTIONS, *ops.REDUCTIONS, "Minimum", "ClipByValue", "Bucketize"}
_LOOKUPS = {"ResourceGather", "Gather", "GatherV2"}
_MOST_CONSTANTS = 64


@dataclass
class Use:
    """What a signature does with one input."""

    is_id: bool = False
    """It indexes something unchanged, so few values are valid."""
    is_number: bool = False
    is_size: bool = False
    """Other values could take any amount of memory, or never leave a loop."""
    constants: set[float] = field(default_factory=set)
    """What it is scaled by or compared with."""


class Flow:
    def __init__(self, model: SavedModel, signature: str) -> None:
        self._library, info = Library(model.meta_graph), model.signatures[signature]
        self._body = body = read_graph(model.meta_graph.graph_def, self._library)
        self._inputs = {Tensor.parse(each.name): key for key, each in dense_inputs(info).items()}
        names = [name for each in info.outputs.values() for name in tensor_names(each)]
        fed = {tensor.node for tensor in self._inputs}
        moved: dict[Tensor, Tensor] = {}
        for call in body.ancestors((Tensor.parse(name).node for name in names), fed):
            if callee := self._library.callee(call):
                call.inputs = [moved.get(tensor, tensor) for tensor in call.inputs]
                moved |= splice(body, call, read_inlined(callee, self._library), self._library)
        for node in body.nodes.values():
            node.inputs = [moved.get(tensor, tensor) for tensor in node.inputs]
        self._outputs = {name: moved.get(t := Tensor.parse(name), t) for name in names}
        self._nodes = body.ancestors((tensor.node for tensor in self._outputs.values()), fed)

    @property
    def node_count(self) -> int:
        return len(self._nodes)

    @cached_property
    def uses(self) -> dict[str, Use]:
        """By the input's key."""
        uses: dict[str, Use] = {key: Use() for key in self._inputs.values()}
        # For each tensor, the inputs that it grows with, and those whose very values it holds.
        grows: dict[Tensor, set[str]] = defaultdict(set, {t: {k} for t, k in self._inputs.items()})
        holds = defaultdict(set, grows)
        for node in self._nodes:
            growing, held, is_open_ended = set(), set(), self._is_open_ended(node)
            for tensor, role in zip(node.inputs, _operand_names(node), strict=True):
                if role in _SIZES or is_open_ended:
                    for key in grows[tensor]:
                        uses[key].is_size = True
                elif role in _IDS:
                    for key in holds[tensor]:
                        uses[key].is_id = True
                else:
                    growing |= grows[tensor]
                    held |= holds[tensor]
            is_conversion = node.op == "Cast" and _is_score_type(node.ports[0].dtype)
            for key in held if is_conversion or node.op in _COMPUTING - ops.COMPARISONS else ():
                uses[key].is_number = True
            for key in growing if (constants := self._constants(node)) else ():
                uses[key].constants |= constants
            for tensor in (Tensor(node.name, port) for port in range(len(node.ports))):
                if node.op not in _BOUNDED and tensor not in self._inputs:
                    grows[tensor] = growing
                    holds[tensor] = set() if node.op in _COMPUTING else held
        return uses

    @cached_property
    def decisions(self) -> set[str]:
        """The outputs, such as a class, that are decided by what the float outputs are made from.

        They have no sum or float lookup of their own, so they change only as far as a score does.
        """
        scores = [t.node for t in self._outputs.values() if self._is_float(t)]
        behind_scores = {node.name for node in self._body.walk(scores, _sources)}

        def is_decision(output: Tensor) -> bool:
            own = self._body.walk(
                [output.node], lambda node: [] if node.name in behind_scores else _sources(node)
            )
            if any(self._can_be_narrow(node) for node in own if node.name not in behind_scores):
                return False
            shared = [node.name for node in own if node.name in behind_scores]
            return any(map(self._can_be_narrow, self._body.walk(shared, _sources)))

        others = {name: t for name, t in self._outputs.items() if not self._is_float(t)}
        return {name for name, tensor in others.items() if is_decision(tensor)}

    def _is_float(self, tensor: Tensor) -> bool:
        return _is_score_type(self._body.nodes[tensor.node].ports[tensor.port].dtype)

    def _can_be_narrow(self, node: Node) -> bool:
        is_product = "MatMul" in node.op or node.op == "Einsum"
        has_weights = is_product or node.op in _LOOKUPS or node.op in _LOOPS
        return has_weights and any(_is_score_type(port.dtype) for port in node.ports)

    def _is_open_ended(self, node: Node) -> bool:
        """It is a loop, or calls a function that has one or that takes a size."""
        functions = _called_functions([node], self._library)
        inner = (self._library.node(proto) for each in functions for proto in each.node_def)
        return node.op in _LOOPS or any(
            each.op in _LOOPS or _SIZES & set(_operand_names(each)) for each in inner
        )

    def _constants(self, node: Node) -> set[float]:
        if node.op == "Bucketize":
            return set(node.attr("boundaries").list.f)
        found = set()
        for tensor in node.inputs if node.op in _SCALING else ():
            source = self._body.nodes[tensor.node]
            while source.op in ("Identity", "Cast", "Log"):  # A logarithm's base counts.
                source = self._body.nodes[source.inputs[0].node]
            if source.op == "Const" and _is_few_numbers(proto := source.attr("value").tensor):
                found |= set(map(float, tf.make_ndarray(proto).flat))
        return found


def _called_functions(nodes: Iterable[Node], library: Library) -> Iterator[Any]:
    """Those that these nodes may run, directly or not."""
    seen, pending = set(), [node.proto for node in nodes]
    while pending:
        for name in functions_in(pending.pop()):
            if name in library.functions and name not in seen:
                seen.add(name)
                pending += library.functions[name].node_def
                yield library.functions[name]


def _sources(node: Node) -> list[str]:
    """The nodes whose values it depends on."""
    return [] if node.op in _MEASURES else [tensor.node for tensor in node.inputs]


def _operand_names(node: Node) -> Iterator[str]:
    for argument in node.definition.input_arg:
        if argument.type_list_attr:
            yield from [argument.name] * len(node.attr(argument.type_list_attr).list.type)
        else:
            yield from [argument.name] * (
                node.attr(argument.number_attr).i if argument.number_attr else 1
            )


def _is_score_type(dtype: int) -> bool:
    return bool(tf.as_dtype(dtype).is_floating or tf.as_dtype(dtype).is_complex)


def _is_few_numbers(tensor: Any) -> bool:
    dtype, size = tf.as_dtype(tensor.dtype), prod(dim.size for dim in tensor.tensor_shape.dim)
    return bool(dtype.is_floating or dtype.is_integer) and size <= _MOST_CONSTANTS
