"""Kernels that compute or copy each element of their result by itself.

`mapping` applies a formula, with help from `transposing` for transposed operands. `join` is a
concat of parts whose widths are only known at run time. `iota` and `numbers` fill short vectors.
"""
