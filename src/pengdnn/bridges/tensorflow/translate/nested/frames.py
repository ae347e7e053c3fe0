"""Translates the nodes inside another, on demand, and all of them or none."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from pengdnn.bridges.tensorflow.model.body import ARGUMENT, Body, Library, Node, Tensor
from pengdnn.bridges.tensorflow.model.inlining import read_inlined
from pengdnn.bridges.tensorflow.model.variables import READERS
from pengdnn.bridges.tensorflow.translate.chains import SHAPE_READERS, STEPS_TO_FLOATS
from pengdnn.bridges.tensorflow.translate.ops import FOLDERS, TRANSLATORS, Call
from pengdnn.bridges.tensorflow.translate.ops.call import Known, Tensors, our_dtype
from pengdnn.bridges.tensorflow.translate.ops.sizes import MOST_ELEMENTS, SEE_WRAPPING
from pengdnn.ir import Builder, Unsupported, Value
from pengdnn.ir.ops.numbers import listed
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Poly, Shape, as_atom

_TYPES = DType.F32, DType.I32, DType.I64, DType.BOOL


@dataclass(frozen=True)
class Outer:
    """A tensor from outside the frame."""

    tensors: Tensors
    tensor: Tensor


@dataclass(frozen=True, eq=False)
class Folded:
    numbers: Known
    dtype: DType


Item: TypeAlias = Any
"""What a frame has for a tensor: a Value, an Outer, a Folded, or what a special handler makes."""
Handler: TypeAlias = Callable[["Frame", Node], Sequence[Item] | None]


class Frame:
    def __init__(
        self,
        build: Builder,
        nodes: Mapping[str, Node],
        given: Mapping[Tensor, Item],
        handle: Handler,
    ) -> None:
        """`handle` gets each node first. It gives None for one that is not special."""
        self.build, self.nodes, self.given, self._handle = build, nodes, given, handle
        self._items = dict(given)
        self.borders: set[Value] = set()
        """The values that it has taken from outside."""

    def item(self, tensor: Tensor) -> Item:
        if tensor not in self._items:
            node = self.nodes[tensor.node]
            for port, item in enumerate(self._evaluate(node)):
                self._items[Tensor(node.name, port)] = item
        if self._items.get(tensor) is None:
            raise Unsupported("its count of steps depends on its own results, or is read after it")
        return self._items[tensor]

    def value(self, tensor: Tensor) -> Value:
        value = value_of(self.build, item := self.item(tensor))
        self.borders.update([value] if isinstance(item, Outer) else [])
        return value

    def known(self, tensor: Tensor) -> Known | None:
        return known_of(self.item(tensor))

    def shape(self, tensor: Tensor) -> Shape:
        item = self.item(tensor)
        if isinstance(item, Outer):
            return item.tensors.shape(item.tensor)
        return item.numbers.shape if isinstance(item, Folded) else self.value(tensor).shape

    def constant(self, tensor: Tensor) -> NDArray[Any] | None:
        return None

    def _evaluate(self, node: Node) -> Sequence[Item]:
        if (special := self._handle(self, node)) is not None:
            return special
        if node.op in ("Identity", "IdentityN"):
            return list(map(self.item, node.inputs))
        if node.op == "Const":
            return [_folded_constant(node)]
        if node.op not in TRANSLATORS and node.op not in FOLDERS:
            raise Unsupported(f"in it, there is no kernel for {node.op}")
        for tensor in node.inputs:  # So that an operand's own reason is the one given.
            self.item(tensor)
        call = Call(node, self)
        try:
            results = self._folded(call) or self._translated(call)
            call.check_attributes()
        except Unsupported as refusal:
            raise Unsupported(f"in it, {node.op} stays, as {refusal}") from None
        return results

    def _folded(self, call: Call) -> list[Folded] | None:
        op = call.node.op
        if op not in FOLDERS or not call.dtype.is_integer:
            return None
        with suppress(ValueError, IndexError):
            sizes = (size for i in range(len(call.node.inputs)) for size in call.known(i).flat)
            if op in SEE_WRAPPING and any(isinstance(n, Poly) and not as_atom(n) for n in sizes):
                return None
            result = np.array(FOLDERS[op](call), object)
            parts = result if op == "Unpack" else [result]
            return [Folded(np.array(part, object), call.dtype) for part in parts]
        return None

    def _translated(self, call: Call) -> Sequence[Value]:
        op = call.node.op
        if op not in TRANSLATORS:
            raise Unsupported("its inputs are not known while compiling")
        results = TRANSLATORS[op](call)
        results = [results] if isinstance(results, Value) else results
        operands = (x.dtype for x in map(self.item, call.node.inputs) if isinstance(x, Value))
        types = [*operands, *(x.dtype for x in results)]
        if not set(types) <= set(_TYPES):
            raise Unsupported("only float32, integers and flags have a kernel there")
        is_step = op.startswith(STEPS_TO_FLOATS) or not all(x.dtype.is_float for x in results)
        if is_step and DType.F32 in types and op not in SHAPE_READERS:
            raise Unsupported("the last bits of a float could decide its result")
        return results


def value_of(build: Builder, item: Item) -> Value:
    if isinstance(item, Outer):
        return item.tensors.value(item.tensor)
    if isinstance(item, Folded):
        numbers = item.numbers
        if len(set(map(repr, numbers.flat))) == 1 and not isinstance(numbers.flat[0], Poly):
            return build.constant(numbers.flat[0], item.dtype, numbers.shape)
        if item.dtype.is_integer:
            return build.reshape(listed(build, tuple(numbers.flat), item.dtype), numbers.shape)
    if not isinstance(item, Value):
        raise Unsupported("it holds a constant of several floats, or uses a list as a tensor")
    return item


def known_of(item: Item) -> Known | None:
    if isinstance(item, Outer):
        return item.tensors.known(item.tensor)
    return item.numbers if isinstance(item, Folded) else None


def function_of(node: Node, attribute: str, library: Library, may_check: bool = False) -> Body:
    """One with no effects. With `may_check`, it can have assertions."""
    body = read_inlined(library.functions[node.attr(attribute).func.name], library)
    for inner in body.nodes.values():
        is_harmless = inner.op in READERS or (may_check and inner.op == "Assert")
        if inner.definition.is_stateful and not is_harmless:
            raise Unsupported(f"{inner.op} in it has an effect")
    return body


def arguments_of(body: Body) -> list[Tensor]:
    return [Tensor(node.name) for node in body.nodes.values() if node.op == ARGUMENT]


def _folded_constant(node: Node) -> Folded:
    proto = node.attr("value").tensor
    dtype = our_dtype(proto.dtype)
    if dtype not in _TYPES or prod(dim.size for dim in proto.tensor_shape.dim) > MOST_ELEMENTS:
        raise Unsupported("it holds a large constant, or one of another type than its kernels'")
    return Folded(np.array(tf.make_ndarray(proto).tolist(), object), dtype)
