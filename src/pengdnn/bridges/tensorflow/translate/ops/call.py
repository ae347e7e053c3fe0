"""What a translator sees of its node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.core.framework import types_pb2

from pengdnn.bridges.tensorflow.model.body import Node, Tensor
from pengdnn.bridges.translation import axis_in
from pengdnn.ir import Builder, Unsupported, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Atom, Shape, Size, exact_quotient, maximum, terms_of

DTYPES = {
    types_pb2.DT_FLOAT: DType.F32,
    types_pb2.DT_INT32: DType.I32,
    types_pb2.DT_INT64: DType.I64,
    types_pb2.DT_BOOL: DType.BOOL,
    types_pb2.DT_BFLOAT16: DType.BF16,
    types_pb2.DT_HALF: DType.F16,
    types_pb2.DT_INT8: DType.I8,
    types_pb2.DT_UINT8: DType.U8,
    types_pb2.DT_STRING: DType.STRING,
}

Known: TypeAlias = NDArray[Any]
"""A small tensor whose elements are numbers or symbolic sizes."""
Translator: TypeAlias = Callable[["Call"], Value | Sequence[Value]]


class Tensors(Protocol):
    build: Builder

    def value(self, tensor: Tensor) -> Value: ...
    def known(self, tensor: Tensor) -> Known | None: ...
    def shape(self, tensor: Tensor) -> Shape: ...
    def constant(self, tensor: Tensor) -> NDArray[Any] | None: ...


@dataclass
class Call:
    node: Node
    tensors: Tensors
    _understood: set[str] = field(default_factory=set)

    @property
    def build(self) -> Builder:
        return self.tensors.build

    def __getitem__(self, position: int) -> Value:
        return self.tensors.value(self.node.inputs[position])

    def values(self, stop: int | None = None) -> list[Value]:
        return [self.tensors.value(tensor) for tensor in self.node.inputs[:stop]]

    def scalar(self, position: int) -> Value:
        if self[position].rank:
            raise Unsupported("an operand that must be a scalar is not")
        return self[position]

    def shape(self, position: int) -> Shape:
        return self.tensors.shape(self.node.inputs[position])

    def known(self, position: int) -> Known:
        known = self.tensors.known(self.node.inputs[position])
        if known is None:
            raise Unsupported("it is steered by a tensor that is only known at run time")
        return known

    def constant(self, position: int) -> NDArray[Any]:
        """Of any size and type, unlike `known`."""
        array = self.tensors.constant(self.node.inputs[position])
        if array is None:
            raise Unsupported("it is steered by a tensor that is only known at run time")
        return array

    def sizes(self, position: int) -> list[Size]:
        """Refuses a symbolic size that could be negative, as -1 has its own meaning in a shape."""
        sizes = list(self.known(position).ravel())
        if not all(isinstance(size, int) or is_never_negative(size) for size in sizes):
            raise Unsupported("a size could turn out negative")
        return sizes

    def size(self, position: int) -> Size:
        if self.known(position).ndim:
            raise Unsupported("an operand that must be a scalar is not")
        if isinstance(size := self.known(position).item(), int) or is_never_negative(size):
            return valid([size])[0]
        self.build.require(maximum(size, 0), size, "a size is negative")
        return maximum(size, 0)

    def integers(self, position: int) -> list[int]:
        numbers = list(self.known(position).ravel())
        if not all(isinstance(number, int) for number in numbers):
            raise Unsupported("an axis, index or count depends on the request")
        return numbers

    def number(self, position: int) -> Any:
        known = self.known(position)
        if known.size != 1 or not isinstance(known.item(), int | float):
            raise Unsupported("an operand that must be one constant is not")
        return known.item()

    def attr(self, name: str) -> Any:
        self._understood.add(name)
        return self.node.attr(name)

    def ignore(self, *names: str) -> None:
        """For attributes that cannot change the result."""
        self._understood.update(names)

    @property
    def dtype(self) -> DType:
        return self.dtype_of(0)

    def dtype_of(self, port: int) -> DType:
        return our_dtype(self.node.ports[port].dtype)

    def check_attributes(self) -> None:
        """An attribute that no translator has looked at must have its default value."""
        definitions = {attr.name: attr for attr in self.node.definition.attr}
        arguments = [*self.node.definition.input_arg, *self.node.definition.output_arg]
        implied = {
            name for a in arguments for name in (a.number_attr, a.type_attr, a.type_list_attr)
        }
        for name, setting in self.node.proto.attr.items():
            if name.startswith("_") or name in self._understood or name in implied:
                continue
            if name not in definitions or setting != definitions[name].default_value:
                raise Unsupported(f"its attribute {name} is not supported")


def our_dtype(dtype: int) -> DType:
    if dtype not in DTYPES:
        raise Unsupported(f"there is no kernel for {tf.as_dtype(dtype).name}")
    return DTYPES[dtype]


def is_never_negative(size: Size) -> bool:
    def is_safe(atom: Atom) -> bool:
        signs = map(is_never_negative, atom.arguments)
        return any(signs) if atom.function == "max" else all(signs)

    return all(factor > 0 and all(map(is_safe, atoms)) for atoms, factor in terms_of(size))


def valid(sizes: Sequence[Size]) -> Shape:
    if any(isinstance(size, int) and size < 0 for size in sizes):
        raise Unsupported("a size is negative")
    return tuple(sizes)


def even_share(size: Size, count: Size) -> Size:
    """The caller checks that the shares add up."""
    if isinstance(count, int) and count > 0:
        return size // count
    if (share := exact_quotient(size, count)) is None:
        raise Unsupported("a size is not known to divide evenly")
    return share


def axes_in(axes: Sequence[int], rank: int) -> list[int]:
    found = [axis_in(axis, rank) for axis in axes]
    if len(set(found)) < len(found):
        raise Unsupported("it names an axis twice")
    return found
