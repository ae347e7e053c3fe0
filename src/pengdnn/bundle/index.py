"""index.bin: what the loader needs of the manifest, in the words that programs are stored in."""

import zlib

from pengdnn.bundle.manifest import FILE, FORMAT, Manifest, Port
from pengdnn.jit.dtypes import DType
from pengdnn.jit.program import encode

_MAGIC = b"PENGBNDL"
_KINDS = "input", "weight", "vocabulary"


def index_of(manifest: Manifest) -> bytes:
    text, weights = manifest.text(), manifest.weights
    body = encode(
        (
            (FILE, len(text), zlib.crc32(text)),
            manifest.programs,
            list(map(_port, manifest.inputs)),
            list(map(_port, manifest.outputs)),
            not manifest.not_batched_because,
            [(_port(each), each.offset, each.bytes, each.crc32) for each in weights],
            max((each.offset + each.bytes for each in weights), default=0),
            [(_KINDS.index(kind), number) for kind, number in manifest.arguments],
        )
    )
    return _MAGIC + encode((FORMAT, zlib.crc32(body))) + body


def _port(port: Port) -> tuple[str, DType, list[int]]:
    dtype = DType.STRING if port.type == "string" else DType.of(port.dtype)
    return port.name, dtype, list(port.dims)
