"""Parses tf.Example and tf.SequenceExample records."""

from dataclasses import dataclass, field

from pengdnn.ir.ops.calls import Called, guard_number
from pengdnn.ir.ops.encodings import Encoding, Kind
from pengdnn.ir.ops.lists import lists_type
from pengdnn.ir.value import Tile, Type, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.program import FaultKind
from pengdnn.jit.size import Size

_FIELDS = {DType.STRING: 1, DType.F32: 2, DType.I64: 3}


@dataclass(frozen=True)
class Feature:
    key: bytes
    dtype: DType
    count: int | None = None
    """How many values each record must have, or each step. None for any number."""
    is_in_steps: bool = False
    """It is one of a sequence's feature lists. Its result is a list of steps for each record.
    A step is `count` values, or else a list."""
    is_required: bool = False
    defaults: tuple[bytes, ...] = ()
    """For a record that lacks a feature with a count: each value's bytes."""
    encoding: Encoding = field(default_factory=Encoding)
    vocabulary: int = 0
    """Its position among the operands."""

    def type(self, rows: Size) -> Type:
        if self.count is None or self.is_in_steps:
            return lists_type(rows)
        return Type(
            self.dtype if self.encoding.kind is Kind.NONE else DType.I64, (rows, self.count)
        )


@dataclass(frozen=True)
class ParseExamples(Called):
    """A result for each feature, from a vector of records. The features' vocabularies follow."""

    FUNCTION = "parse_examples"
    IS_DIVISIBLE = KEEPS_ROWS_APART = True
    CYCLES_FOR_AN_ELEMENT = 50

    features: tuple[Feature, ...]
    is_sequence: bool
    label: str = field(compare=False)

    def infer(self, *operands: Value) -> list[Type]:
        return [feature.type(operands[0].shape[0]) for feature in self.features]

    def constants(self, tile: Tile) -> tuple[object, ...]:
        features = [
            (
                *(f.key, _FIELDS[f.dtype], -1 if f.count is None else f.count, f.is_in_steps),
                *(f.is_required, list(f.defaults), f.encoding, len(self.features) + f.vocabulary),
            )
            for f in self.features
        ]
        faults = "the record is malformed", "a feature is missing, or has another type or length"
        # TensorFlow's own parser crashes on some damaged sequences.
        kind = FaultKind.HAZARDOUS if self.is_sequence else FaultKind.MALFORMED
        guards = (guard_number(tile, kind, f"{self.label}: {f}") for f in faults)
        return features, self.is_sequence, *guards
