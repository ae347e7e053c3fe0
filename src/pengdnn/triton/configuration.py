"""A model's config.pbtxt."""

from pengdnn.bundle.kserve import TYPES, gains_an_axis
from pengdnn.bundle.manifest import Manifest, Port

MOST_ROWS = 65536
"""Of one request to a model that is batched."""


def configuration(manifest: Manifest, instances: int) -> str:
    is_batched = not manifest.not_batched_because

    def tensor(side: str, port: Port) -> str:
        dims = "[1] reshape { shape: [] }" if is_batched else "[1]"
        dims = dims if gains_an_axis(manifest, port) else str(list(port.dims[is_batched:]))
        kind = "STRING" if port.type == "string" else TYPES[port.type]
        return f"{side} {{ name: {_quoted(port.name)} data_type: TYPE_{kind} dims: {dims} }}"

    lines = ['backend: "pengdnn"', f"instance_group {{ count: {instances} kind: KIND_CPU }}"]
    # With no delay, a batch is whatever queued up while every instance was busy.
    lines += [f"max_batch_size: {MOST_ROWS}", "dynamic_batching {}"] * is_batched
    lines += (tensor("input", port) for port in manifest.inputs)
    lines += (tensor("output", port) for port in manifest.outputs)
    return "\n".join(lines) + "\n"


def _quoted(name: str) -> str:
    plain = (
        chr(b) if 32 <= b < 127 and chr(b) not in '"\\' else f"\\{b:03o}" for b in name.encode()
    )
    return f'"{"".join(plain)}"'
