"""Lower precision, as far as an accuracy gate allows.

`parts` lists a model's tables and layers, `probe` runs it with any of them narrow, and `search`
picks those that stay within the gate. `graph.precision` rewrites the regions. `storage` narrows the
stored tables, with `handles` to find their every use and `rows` to convert them.
"""

from pengdnn.bridges.tensorflow.precision.lowering import PRECISIONS, Lowering, Part

__all__ = ["PRECISIONS", "Lowering", "Part"]
