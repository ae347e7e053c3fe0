"""Builds the C library: programs compiled ahead of time, and `native/hosts/clib` to call them."""

from pengdnn.clib.build import build_bundle_library, build_library

__all__ = ["build_bundle_library", "build_library"]
