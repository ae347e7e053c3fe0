"""manifest.json: all that a bundle holds, for people and for Python."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pengdnn.errors import PengDNNError
from pengdnn.jit.dtypes import DType
from pengdnn.requests.fitting import Input

FORMAT, FILE = 1, "manifest.json"
INDEX_FILE = "index.bin"


@dataclass(frozen=True)
class Port:
    """An input or an output."""

    name: str
    type: str
    """NumPy's name for it, or "string"."""
    shape: tuple[int | None, ...]
    """With None for a size that is free."""

    @staticmethod
    def of(name: str, dtype: DType, shape: tuple[object, ...]) -> "Port":
        kind = "string" if dtype is DType.STRING else dtype.numpy.name
        return Port(name, kind, tuple(size if isinstance(size, int) else None for size in shape))

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.type == "bfloat16":
            return DType.BF16.numpy
        return np.dtype(object if self.type == "string" else self.type)

    @property
    def dims(self) -> tuple[int, ...]:
        return tuple(-1 if size is None else size for size in self.shape)


@dataclass(frozen=True)
class Weight(Port):
    offset: int
    bytes: int
    crc32: int


@dataclass(frozen=True)
class File:
    name: str
    bytes: int
    crc32: int


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format: int = FORMAT
    framework: str
    signature: str
    inputs: list[Port]
    outputs: list[Port]
    not_batched_because: str
    """Empty if requests may be joined along their first axis."""
    precision: str
    max_error: float | None
    notes: list[str]
    operations: dict[str, int]
    """How many of the source's nodes of each op the program replaces."""
    fingerprint: str
    programs: list[File]
    """One for each target, which is the stem of its name."""
    arguments: list[tuple[str, int]]
    """For each of a program's: "input", "weight" or "vocabulary", and its position in that list.
    A vocabulary is two weights, its keys and then its values."""
    weights: list[Weight]

    @property
    def targets(self) -> list[str]:
        return [Path(file.name).stem for file in self.programs]

    def text(self) -> bytes:
        """With a line for each item of a list."""

        def spelled(setting: object) -> str:
            if not (setting and isinstance(setting, list)):
                return json.dumps(setting)
            return "[\n    " + ",\n    ".join(map(json.dumps, setting)) + "\n  ]"

        lines = (f'  "{key}": {spelled(setting)}' for key, setting in asdict(self).items())
        return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def is_bundle(folder: Path) -> bool:
    return (folder / INDEX_FILE).is_file()


def read_manifest(folder: Path) -> Manifest:
    try:
        fields = json.loads((folder / FILE).read_bytes())
        if fields["format"] > FORMAT:
            raise PengDNNError(
                f"cannot load the bundle {folder}: it has format {fields['format']}, but this "
                f"pengdnn reads format {FORMAT} and older; upgrade pengdnn"
            )
        for key, kind in ("inputs", Port), ("outputs", Port), ("weights", Weight):
            fields[key] = [kind(**x | {"shape": tuple(x["shape"])}) for x in fields[key]]
        fields["programs"] = [File(**each) for each in fields["programs"]]
        fields["arguments"] = list(map(tuple, fields["arguments"]))
        return Manifest(**fields)
    except OSError as error:
        is_source = any(folder.glob("saved_model.pb*"))
        hint = ". It is a SavedModel; make a bundle of it with `pengdnn export`" * is_source
        raise PengDNNError(f"{folder} is no bundle: {FILE}: {error.strerror}{hint}") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise PengDNNError(
            f"cannot load the bundle {folder}: {FILE} is damaged or truncated; copy or export "
            "the bundle again"
        ) from error


def described(ports: list[Port]) -> dict[str, Input]:
    """As the readers of request files take them."""
    return {port.name: Input(port.dtype, port.dims) for port in ports}
