"""The stored form of a program. docs/program-format.md gives the bytes, and the way that it runs.

Fields are written in the order of declaration, which `native/runtime/format.cc` follows. A released
record never changes: a new feature is a new section.
"""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import astuple, dataclass, field, is_dataclass
from enum import IntEnum

from pengdnn.jit.dtypes import DType
from pengdnn.targets import Target

MAGIC = b"PENGDNN\0"
FORMAT_VERSION = 2

SizeWord = int
"""A constant if it is not negative, and otherwise the complement of a slot in the run's sizes."""


class FaultKind(IntEnum):
    BAD_ID = 0
    MISFIT = 1
    """The request is sound, but only the host can run it, as with NaN in a top-k."""
    MALFORMED = 2
    """Its bytes or offsets make no sense. A host may still try its own parser."""
    HAZARDOUS = 3
    """Likewise, but the host must not try."""


@dataclass(frozen=True)
class Argument:
    name: str
    dtype: DType
    read_by_phases: bool
    """Otherwise only preparations read it."""
    dims: list[SizeWord]
    strides: list[SizeWord]
    """In elements. Empty where the argument must be row-major."""
    is_weight: bool = False


@dataclass(frozen=True)
class Output:
    dtype: DType
    dims: list[SizeWord]
    name: str = ""
    round: int = 0
    """The one at whose start its sizes are known."""


@dataclass(frozen=True)
class Ragged:
    """Two arguments or outputs, by their buffers. Row i is values[offsets[i] : offsets[i + 1]]."""

    values: int
    offsets: int


@dataclass(frozen=True)
class Check:
    message: str
    actual: SizeWord
    expected: SizeWord
    may_be_one: bool


@dataclass(frozen=True)
class Preparation:
    """Work on weights alone. Equal keys make equal bytes from equal sources, in any program."""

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
    """A guess at the cycles of all its tasks."""


@dataclass(frozen=True)
class Operand:
    """Of a call. It starts at byte `offset + index * pitch`, so like ones share their sizes."""

    buffer: int
    offset: SizeWord
    index: int
    pitch: SizeWord
    bytes: SizeWord


@dataclass(frozen=True)
class Call:
    """Of a function of the runtime. A phase's calls have equally many of its tasks each, and the
    phase's entry is unused."""

    phase: int
    function: str
    constants: bytes
    is_divisible: bool
    """Otherwise its first task does all of it."""
    operands: list[Operand]
    sizes: list[SizeWord]


@dataclass(frozen=True)
class Round:
    """Phases that need sizes which earlier phases have found. The run is planned again first."""

    first_phase: int
    late_slots: list[int]
    """Where the earlier phases store those sizes. They hold 0 until then."""
    checks: list[Check]
    shared_bytes: SizeWord


@dataclass(frozen=True)
class Loop:
    """Phases that repeat. Loops come in order, and none overlaps another or a round's start."""

    first_phase: int
    end_phase: int
    count: SizeWord
    step_slot: int


@dataclass(frozen=True)
class Guard:
    """A place where a task can find bad data."""

    label: str
    kind: FaultKind
    argument: int
    """The one from which the data comes, or -1 if there are several."""


@dataclass(frozen=True)
class Routine:
    """Code that a host may call by name, and that no phase needs."""

    name: str
    entry: int


@dataclass(frozen=True, kw_only=True)
class Description:
    target: Target
    extensions: list[str] = field(default_factory=list)
    """Those of the target's that the code uses."""
    size_count: int = 1
    plan_entry: int
    shared_bytes: SizeWord = 0
    scratch_bytes: SizeWord = 0
    arguments: list[Argument] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    ragged: list[Ragged] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    preparations: list[Preparation] = field(default_factory=list)
    phases: list[Phase] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    later_rounds: list[Round] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)
    guards: list[Guard] = field(default_factory=list)
    routines: list[Routine] = field(default_factory=list)


@dataclass(frozen=True)
class Section:
    tag: str
    is_required: bool
    """A reader that does not know the tag must then refuse the program, and may not skip it."""
    content: bytes


def serialize(description: Description, image: bytes, *more: Section) -> bytes:
    body = encode((*_sections(description), *more, Section("image", True, image)))
    return MAGIC + encode((FORMAT_VERSION, zlib.crc32(body))) + body


def _sections(d: Description) -> Iterator[Section]:
    target, tuning = d.target, d.target.tuning
    cpu = target.name, [*target.requires, *d.extensions], target.tuned_for, 32 * target.lanes
    plan = d.size_count, d.plan_entry, d.shared_bytes, d.scratch_bytes
    sharing = (
        *(tuning.least_shared_cycles, tuning.cycles_per_thread, tuning.cycles_to_wake_thread),
        *(tuning.never_shared_work, tuning.always_shared_work),
    )
    yield Section("target", True, encode(cpu))
    yield Section("plan", True, encode(plan))
    yield Section("sharing", False, encode(sharing))
    for tag, records in vars(d).items():
        if records and isinstance(records, list) and is_dataclass(records[0]):
            yield Section(tag, tag != "routines", encode(records))


def encode(item: object) -> bytes:
    match item:
        case str():
            return encode(item.encode())
        case bytes():
            return encode(len(item)) + item
        case list():
            return encode((len(item), *item))
        case tuple():
            return b"".join(map(encode, item))
    if is_dataclass(item) and not isinstance(item, type):
        return encode(astuple(item))
    return struct.pack("<q", item)
