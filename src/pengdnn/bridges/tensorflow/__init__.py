"""Rewrites SavedModels in place of freezing them.

`saved_model` reads the protobuf and `body` makes its graphs editable. `analysis` translates the
nodes, `regions` groups them, and `rewrite` puts one op in each group's place, with a `fallback` for
other shapes. `optimizer` runs it all, with `requests`, `serving` and `check` to test the result.
`precision` narrows tables and layers, and `op_library` and `warm_up` give a server the rest.
"""

from pengdnn.errors import PengDNNError

try:
    import tensorflow  # noqa: F401
except ImportError as error:
    raise PengDNNError(
        f"this needs TensorFlow, which cannot be imported ({error}). "
        'Install pengdnn with its extra: pip install ".[tensorflow]"'
    ) from error
