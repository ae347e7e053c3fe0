"""Bundles: whole models that run with no framework.

`model` loads one, and imports no compiler. `manifest`, `index`, `weights` and `sample` are its
files. `export` makes one from what a bridge gives as a `whole`: `narrowing` lowers its precision,
`batching` finds whether requests can be joined, and `fingerprint` lets new weights reuse its code.
"""
