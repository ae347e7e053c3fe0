"""Ops that make, split, join and read strings."""

from dataclasses import dataclass, field
from enum import IntEnum

from pengdnn.ir.ops.calls import Called, guard_number
from pengdnn.ir.ops.encodings import Encoding
from pengdnn.ir.ops.lists import lists_type
from pengdnn.ir.value import Tile, Type, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.program import FaultKind
from pengdnn.jit.size import Shape


@dataclass(frozen=True)
class Texts(Called):
    """Strings that the program holds."""

    FUNCTION = "texts"

    texts: tuple[bytes, ...]
    shape: Shape = ()

    def infer(self, *operands: Value) -> Type:
        return Type(DType.STRING, self.shape)

    def constants(self, tile: Tile) -> tuple[object, ...]:
        return (list(self.texts),)


@dataclass(frozen=True)
class PickStrings(Called):
    """From a host's own vector of them, by int64 ids."""

    FUNCTION = "pick_strings"
    KEEPS_ROWS_APART = True

    label: str = field(compare=False)

    def infer(self, *operands: Value) -> Type:
        return Type(DType.STRING, operands[1].shape)

    def constants(self, tile: Tile) -> tuple[object, ...]:
        return (guard_number(tile, FaultKind.BAD_ID, self.label, 1),)


class Cuts(IntEnum):
    AT_SEPARATOR = 0
    """At each occurrence of all its bytes. An empty string gives one empty token."""
    AT_SPACES = 1
    """At runs of ASCII white space."""
    AT_ANY_OF = 2
    """At each of the separator's bytes. An empty string gives no token."""
    AT_RUNS_OF = 3
    """Likewise, but empty tokens are dropped."""
    INTO_BYTES = 4


@dataclass(frozen=True)
class Split(Called):
    """A list of tokens for each of a vector's strings, or of their ids. A vocabulary may follow."""

    FUNCTION = "split"
    IS_DIVISIBLE = KEEPS_ROWS_APART = True
    CYCLES_FOR_AN_ELEMENT = 100

    cuts: Cuts
    separator: bytes
    most_cuts: int = -1
    encoding: Encoding = field(default_factory=Encoding)

    def infer(self, *operands: Value) -> Type:
        return lists_type(operands[0].shape[0])

    def constants(self, tile: Tile) -> tuple[object, ...]:
        return self.cuts, self.separator, self.most_cuts, self.encoding


@dataclass(frozen=True)
class Join(Called):
    """Along the last axis, which goes."""

    FUNCTION = "join"
    IS_DIVISIBLE = KEEPS_ROWS_APART = True
    CYCLES_FOR_AN_ELEMENT = 40

    separator: bytes

    def infer(self, *operands: Value) -> Type:
        return Type(DType.STRING, operands[0].shape[:-1])

    def constants(self, tile: Tile) -> tuple[object, ...]:
        return (self.separator,)


@dataclass(frozen=True)
class ParseNumbers(Called):
    """A string that is no number makes a misfit."""

    IS_DIVISIBLE = KEEPS_ROWS_APART = True
    CYCLES_FOR_AN_ELEMENT = 60

    dtype: DType
    label: str = field(compare=False)

    @property
    def function(self) -> str:
        return f"parse_{self.dtype.name.lower()}"

    def infer(self, *operands: Value) -> Type:
        return Type(self.dtype, operands[0].shape)

    def constants(self, tile: Tile) -> tuple[object, ...]:
        return (guard_number(tile, FaultKind.MISFIT, f"{self.label}: a string is no number"),)
