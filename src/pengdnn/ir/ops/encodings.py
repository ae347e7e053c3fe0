"""From strings or integers to ids: by a hash, by a vocabulary, or by both."""

from dataclasses import dataclass
from enum import IntEnum

from pengdnn import ir
from pengdnn.ir.builder import Builder
from pengdnn.ir.ops.calls import Called
from pengdnn.ir.value import Tile, Type, Value
from pengdnn.jit.dtypes import DType


class Kind(IntEnum):
    NONE = 0
    """Strings stay as they are."""
    HASH = 1
    LOOKUP = 2
    LOOKUP_OR_HASH = 3
    """Where the lookup gives `missing`: the hash, plus the size of the vocabulary."""
    EQUALS = 4
    """1 for `text`, and 0 for any other string."""


@dataclass(frozen=True)
class Encoding:
    """Stored programs hold these fields in this order."""

    kind: Kind = Kind.NONE
    buckets: int = 0
    """A hash is unsigned, and this is its divisor. With 0 it stays whole."""
    is_salted: bool = False
    """It is SipHash-2-4 with `salt` for a key, and not FarmHash's Fingerprint64."""
    salt: tuple[int, int] = (0, 0)
    integer_bytes: int = 0
    """So many of an integer's low bytes are hashed. With 0, its decimal text is."""
    missing: int = 0
    text: bytes = b""
    """What is compared with, or stands for `missing` in a vocabulary of strings."""


@dataclass(frozen=True)
class Encode(Called):
    """Of keys, which are strings or int64s, and then the vocabulary if the encoding has one."""

    IS_DIVISIBLE = KEEPS_ROWS_APART = True
    CYCLES_FOR_AN_ELEMENT = 25

    encoding: Encoding
    keys: DType
    gives: DType = DType.I64
    is_of_lists: bool = False

    @property
    def function(self) -> str:
        return "encode_strings" if self.keys is DType.STRING else "encode_integers"

    def infer(self, *operands: Value) -> Type:
        return Type(DType.I64 if self.is_of_lists else self.gives, operands[0].shape)

    def constants(self, tile: Tile) -> tuple[object, ...]:
        return self.encoding, self.is_of_lists


@dataclass(frozen=True)
class Decimals(Called):
    FUNCTION = "decimals"
    IS_DIVISIBLE = KEEPS_ROWS_APART = True
    CYCLES_FOR_AN_ELEMENT = 30

    def infer(self, *operands: Value) -> Type:
        return Type(DType.STRING, operands[0].shape)


@dataclass(frozen=True)
class VocabularySize(Called):
    FUNCTION = "vocabulary_size"

    def infer(self, *operands: Value) -> Type:
        return Type(DType.I64, ())


def encoded(
    build: Builder, keys: Value, encoding: Encoding, *vocabulary: Value, gives: DType = DType.I64
) -> Value:
    """Each key is encoded once, before any broadcast. An integer's text is never stored."""
    if isinstance(keys.op, ir.Reshape | ir.Expand | ir.Assume | ir.Repeat):
        ids = encoded(build, keys.operands[0], encoding, *vocabulary, gives=gives)
        return (
            build.view(keys.op, ids) if isinstance(keys.op, ir.ViewOp) else build.make(keys.op, ids)
        )
    if isinstance(keys.op, Decimals) and encoding.kind is Kind.HASH and not encoding.integer_bytes:
        return encoded(build, keys.operands[0], encoding)
    keys = keys if keys.dtype is DType.STRING else build.cast(keys, DType.I64)
    return build.make(Encode(encoding, keys.dtype, gives), keys, *vocabulary)
