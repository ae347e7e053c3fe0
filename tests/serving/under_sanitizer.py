"""Runs pytest in a Python that has a sanitizer preloaded, on a given build of the extension."""

import importlib.util
import os
import sys

import pytest

NAME = "pengdnn.native._runtime"

if __name__ == "__main__":
    extension, *arguments = sys.argv[1:]
    del os.environ["LD_PRELOAD"]  # Compilers and LLVM are not under test.
    # By hand, since an editable install would win over any path.
    spec = importlib.util.spec_from_file_location(NAME, extension)
    sys.modules[NAME] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[NAME])
    sys.exit(pytest.main(arguments))
