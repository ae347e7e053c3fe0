"""A built-in target with the numbers that `pengdnn tune` measured, and the file that holds them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from pengdnn.errors import PengDNNError
from pengdnn.targets.records import KIB, TARGETS, Target
from pengdnn.targets.tuning import Origin

FORMAT = 1
_MOST_BYTES = 64 * KIB
_CYCLES = range(100, 10_000_001)

ALLOWED: dict[str, Sequence[int]] = {
    "mr": range(1, 17),
    "nr": (4, 8, 16, 32, 64, 128),
    "one_row_vectors": (1, 2, 4, 8, 16),
    "l2": range(16 * KIB, 64 * KIB * KIB + 1),
    "panels_in_l2": range(1, 257),
    "least_prefetched_depth": range(1, 1_000_001),
    "skips_zeros_below": range(101),
    "most_rows_on_narrow_weights": range(1025),
    "bag_ids_ahead": range(1, 1025),
    "gather_prefetched_lines": range(1, 65),
    "fork_cycles": _CYCLES,
    "least_shared_cycles": _CYCLES,
    "cycles_to_wake_thread": _CYCLES,
}
"""The numbers that a record may set. Stored records name them, so none may go or narrow."""


@dataclass(frozen=True)
class Record:
    """It holds only data, and the code is generated from the release that reads it."""

    target: str
    """The built-in target that it revises."""
    cpu: str
    cpu_model: int
    extensions: Sequence[str]
    tuning: Mapping[str, int]

    def as_target(self) -> Target:
        base = TARGETS[self.target]
        return replace(
            base,
            name=f"{base.name}-tuned-{self.cpu_model:x}",
            tuned_for=self.cpu_model,
            extensions=tuple(e for e in base.known_extensions if e in self.extensions),
            tuning=base.tuning.revised(Origin("measured", self.cpu), **self.tuning),
        )

    def as_bytes(self) -> bytes:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=2).encode() + b"\n"


def read_record(path: Path) -> Record:
    with path.open("rb") as file:
        content = file.read(_MOST_BYTES + 1)
    try:
        if len(content) > _MOST_BYTES:
            raise ValueError(f"it has more than {_MOST_BYTES:,} bytes")
        return _parsed(json.loads(content))
    except (ValueError, RecursionError) as error:
        raise PengDNNError(
            f"{path} is not a usable tuning record: {error}. `pengdnn tune` writes a new one"
        ) from None


def _parsed(content: object) -> Record:
    match content:
        case {"format": int(version)} if version > FORMAT:
            raise ValueError(f"its format {version} is from a later release of pengdnn")
        case {
            "format": 1,
            "target": str(name),
            "cpu": str(cpu),
            "cpu_model": int(model),
            "extensions": list(extensions),
            "tuning": dict(numbers),
        } if 0 <= model < 2**32:
            _check(name, numbers)
            return Record(name, cpu, model, extensions, numbers)
    raise ValueError("a field is missing or has the wrong type")


def _check(target: str, numbers: Mapping[str, object]) -> None:
    if target not in TARGETS:
        raise ValueError(f"its target {target!r} is unknown")
    for name, number in numbers.items():
        if name not in ALLOWED:
            raise ValueError(f"{name!r} is none of {', '.join(ALLOWED)}")
        values = ALLOWED[name]
        if name == "nr":
            values = [n for n in values if n % TARGETS[target].lanes == 0]
        if type(number) is not int or number not in values:
            span = f"from {values[0]} to {values[-1]}"
            choice = span if isinstance(values, range) else f"one of {', '.join(map(str, values))}"
            raise ValueError(f"{name} must be {choice}, not {number!r}")
