"""A bundle's inputs and outputs as the KServe protocol's clients see them."""

from typing import Any

from pengdnn.bundle.manifest import Manifest, Port
from pengdnn.requests.fitting import Request

TYPES = {
    **{"float32": "FP32", "float16": "FP16", "bfloat16": "BF16", "bool": "BOOL"},
    **{"int32": "INT32", "int64": "INT64", "int8": "INT8", "uint8": "UINT8", "string": "BYTES"},
}


def gains_an_axis(manifest: Manifest, port: Port) -> bool:
    """Triton needs one besides the batch, so [B] travels as [B, 1], and a scalar as [1]."""
    return len(port.shape) == (0 if manifest.not_batched_because else 1)


def request_body(manifest: Manifest, request: Request) -> dict[str, Any]:
    def tensor(port: Port) -> dict[str, Any]:
        array = request[port.name]
        items = [x.decode() if isinstance(x, bytes) else x for x in array.ravel().tolist()]
        shape = [*array.shape, *[1] * gains_an_axis(manifest, port)]
        return {"name": port.name, "shape": shape, "datatype": TYPES[port.type], "data": items}

    return {"inputs": list(map(tensor, manifest.inputs))}
