"""Rewrites SavedModels in place of freezing them.

`model` reads the protobuf, `prepare` tidies its graphs, `translate` turns nodes into neutral ops,
`partition` groups them into regions, and `write` puts one op in each region's place: `plan` runs
these steps. `optimizer` adds compiling, lower `precision`, and a `check` against the source on the
user's `requests`. `op_library` builds the op that a server loads, and `measure` times models.
"""

from pengdnn.errors import PengDNNError

try:
    import tensorflow  # noqa: F401
except ImportError as error:
    raise PengDNNError(
        f"this needs TensorFlow, which cannot be imported ({error}). "
        'Install pengdnn with its extra: pip install ".[tensorflow]"'
    ) from error
