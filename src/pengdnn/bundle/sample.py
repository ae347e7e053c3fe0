"""A request that the export checked, with its answers, for commands that are given no other."""

import json
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from pengdnn.bundle.kserve import request_body
from pengdnn.bundle.manifest import Manifest, Port, described, read_manifest
from pengdnn.errors import PengDNNError
from pengdnn.requests.files import read_requests
from pengdnn.requests.fitting import Request, is_float

REQUEST, ANSWERS, HTTP_BODY = "request.npz", "answers.npz", "request.json"


def write_sample(folder: Path, manifest: Manifest, request: Request, answers: Request) -> None:
    for file, arrays in (REQUEST, request), (ANSWERS, answers):
        with zipfile.ZipFile(folder / file, "w") as archive:  # `savez` reserves some names.
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array.astype(np.float32) if is_float(array.dtype) else array)
    with suppress(ValueError):  # JSON holds neither NaN nor bytes that are no text.
        body = json.dumps(request_body(manifest, request), allow_nan=False)
        (folder / HTTP_BODY).write_text(body + "\n")


def sample_file(folder: Path, name: str = REQUEST) -> Path:
    if not (folder / name).is_file():
        raise PengDNNError(f"{folder} has no {name}; pass requests with --inputs")
    return folder / name


def read_arrays(files: list[Path], signature: str, ports: list[Port]) -> list[Request]:
    return read_requests(files, {signature: described(ports)})[signature]


def first_request(folder: Path, file: Path | None) -> Request:
    """By default, the bundle's own."""
    manifest = read_manifest(folder)
    return read_arrays([file or sample_file(folder)], manifest.signature, manifest.inputs)[0]
