"""Kernels that combine the elements along one axis. Those elements are called a *line*.

`lines` has the loops that `reduce`, `softmax`, `norm` and `moments` share, and `sums` keeps long
sums accurate. `running` has cumulative sums and products.
"""
