"""Rewrites feature columns as dense ops, which then fuse like any others.

A sparse tensor lists the entries of a grid that a mask keeps, so its length depends on the data,
and no region can hold it. But whatever is done to that list can be done to the whole grid, with
the mask carried along. `listed` has the forms that a list takes, `structure` and `contents`
follow them op by op, and `densify` swaps in the dense result wherever a list is summed or
scattered back into rows. A sparse tensor from elsewhere, such as a request, is its own grid: a
vector of entries that is summed by row number.
"""

from pengdnn.bridges.tensorflow.prepare.sparse.densify import densify

__all__ = ["densify"]
