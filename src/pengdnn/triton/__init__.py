"""Serves bundles on Triton Inference Server, through the backend in `native/hosts/triton`.

`server` starts it, on a `repository` that follows the newest bundle and holds its `configuration`.
"""
