"""Builds the C library: `programs` compiled ahead of time, and `native/hosts/clib` to call them."""

from pengdnn.clib.build import build_library

__all__ = ["build_library"]
