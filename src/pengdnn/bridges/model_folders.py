"""Where SavedModels and bundles are on disk. Finding them needs no TensorFlow."""

import re
from pathlib import Path

from pengdnn.bundle.manifest import is_bundle

PROTOBUF, TEXT_PROTOBUF = "saved_model.pb", "saved_model.pbtxt"


def protobuf_in(folder: Path) -> Path | None:
    """In TensorFlow's order of preference."""
    return next(filter(Path.is_file, (folder / PROTOBUF, folder / TEXT_PROTOBUF)), None)


def highest_version(folder: Path) -> Path:
    """What TensorFlow Serving would load from a base folder. Any other path stays as it is."""
    versions = [v for v in folder.glob("*") if re.fullmatch("[0-9]+", v.name) and v.is_dir()]
    if _is_model(folder) or not any(map(_is_model, versions)):
        return folder
    return max(versions, key=lambda version: (int(version.name), version.name))


def _is_model(folder: Path) -> bool:
    return bool(protobuf_in(folder)) or is_bundle(folder)
