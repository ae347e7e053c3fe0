"""What a translator sees of its node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias, TypeVar

from numpy.typing import NDArray
from tensorflow.core.framework import types_pb2

from pengdnn.bridges.tensorflow.body import Node, Tensor
from pengdnn.graph import Builder, Unsupported, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size, terms_of

DTYPES = {
    types_pb2.DT_FLOAT: DType.F32,
    types_pb2.DT_INT32: DType.I32,
    types_pb2.DT_INT64: DType.I64,
    types_pb2.DT_BOOL: DType.BOOL,
}

Known: TypeAlias = NDArray[Any]
"""A small tensor whose elements are numbers or symbolic sizes."""
Translator: TypeAlias = Callable[["Call"], Value | Sequence[Value]]
F = TypeVar("F")


class Tensors(Protocol):
    build: Builder

    def value(self, tensor: Tensor) -> Value: ...
    def known(self, tensor: Tensor) -> Known | None: ...
    def shape(self, tensor: Tensor) -> Shape: ...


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

    def shape(self, position: int) -> Shape:
        return self.tensors.shape(self.node.inputs[position])

    def known(self, position: int) -> Known:
        known = self.tensors.known(self.node.inputs[position])
        if known is None:
            raise Unsupported("it is steered by a tensor that is only known at run time")
        return known

    def sizes(self, position: int) -> list[Size]:
        """Symbolic ones are never negative, where TensorFlow would give them another meaning."""
        sizes = list(self.known(position).ravel())
        if any(f < 0 for s in sizes if not isinstance(s, int) for _, f in terms_of(s)):
            raise Unsupported("a size could turn out negative")
        return sizes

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
        return DTYPES[self.node.ports[0].dtype]

    def check_attributes(self) -> None:
        """An attribute that no translator has looked at must have its default value."""
        definitions = {attr.name: attr for attr in self.node.definition.attr}
        arguments = [*self.node.definition.input_arg, *self.node.definition.output_arg]
        implied = {name for a in arguments for name in (a.number_attr, a.type_attr)}
        for name, setting in self.node.proto.attr.items():
            if name.startswith("_") or name in self._understood or name in implied:
                continue
            if name not in definitions or setting != definitions[name].default_value:
                raise Unsupported(f"its attribute {name} is not supported")


def axis_in(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Unsupported(f"axis {axis} is out of range")
    return axis % rank


def registrar(table: dict[str, F]) -> Callable[..., Callable[[F], F]]:
    def register(*ops: str) -> Callable[[F], F]:
        def add(function: F) -> F:
            table.update(dict.fromkeys(ops, function))
            return function

        return add

    return register
