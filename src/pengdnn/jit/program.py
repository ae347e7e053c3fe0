"""The stored form of a program. `native/runtime/program.h` mirrors these records.

Fields are written in the order of declaration, so that order is the format.
"""

import struct
import zlib
from dataclasses import astuple, dataclass, field
from enum import IntEnum

from pengdnn.jit.dtypes import DType

MAGIC = b"PENGDNN\0"
FORMAT_VERSION = 1

SizeWord = int
"""A constant if it is not negative, and otherwise the complement of a slot in the run's sizes."""


class FaultKind(IntEnum):
    BAD_ID = 0
    MISFIT = 1


@dataclass(frozen=True)
class Guard:
    kind: FaultKind
    label: str
    argument: int


@dataclass(frozen=True)
class Argument:
    name: str
    dtype: DType
    read_by_phases: bool
    dims: list[SizeWord]
    strides: list[SizeWord]


@dataclass(frozen=True)
class Output:
    dtype: DType
    dims: list[SizeWord]


@dataclass(frozen=True)
class Check:
    message: str
    actual: SizeWord
    expected: SizeWord
    may_be_one: bool


@dataclass(frozen=True)
class Preparation:
    key: str
    sources: list[int]
    bytes: int
    scratch_bytes: int
    entry: int


@dataclass(frozen=True)
class Phase:
    entry: int
    tasks: SizeWord
    work: SizeWord


@dataclass(frozen=True, kw_only=True)
class Description:
    target: str
    features: list[str]
    tuned_for: int = 0
    vector_bits: int = 0
    size_count: int = 1
    plan_entry: int
    shared_bytes: SizeWord = 0
    scratch_bytes: SizeWord = 0
    arguments: list[Argument] = field(default_factory=list)
    outputs: list[Output]
    checks: list[Check] = field(default_factory=list)
    preparations: list[Preparation] = field(default_factory=list)
    phases: list[Phase]
    sites: list[str] = field(default_factory=list)


def serialize(description: Description, image: bytes) -> bytes:
    body = _encode(astuple(description)) + image
    return MAGIC + _encode((FORMAT_VERSION, zlib.crc32(body))) + body


def _encode(item: object) -> bytes:
    match item:
        case str():
            text = item.encode()
            return _encode(len(text)) + text
        case list():
            return _encode((len(item), *item))
        case tuple():
            return b"".join(map(_encode, item))
    return struct.pack("<q", item)
