"""Builds the op against the installed TensorFlow, once, and registers it."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import tensorflow as tf

from pengdnn import native
from pengdnn.errors import PengDNNError
from pengdnn.jit import cache as disk_cache

OP_NAME = "PengDnnRegion"
_SOURCES = [*sorted(native.SOURCES.glob("runtime/*.cc")), native.SOURCES / "hosts/tensorflow_op.cc"]
_FLAGS = ["-O2", "-DNDEBUG", "-shared", "-fPIC", "-fvisibility=hidden", "-w"]


@cache
def register() -> None:
    files = [*_SOURCES, *sorted(native.SOURCES.glob("runtime/*.h"))]
    sources = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    host = f"{tf.__version__} {tf.__git_version__} {tf.__compiler_version__} {os.uname().machine}"
    library = disk_cache.cached(f"{OP_NAME} {host} {_FLAGS} {sources}", _build)
    # From memory: the checked bytes are the loaded ones, and no folder has to allow execution.
    # The descriptor stays open, or the loader would take a later file for this one by its name.
    descriptor = os.memfd_create("pengdnn_op.so")
    path = Path(f"/proc/self/fd/{descriptor}")
    path.write_bytes(library)
    tf.load_op_library(str(path))


def _build() -> bytes:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    if not shutil.which(compiler[0]):
        raise PengDNNError(
            f"the TensorFlow op is built on first use, and the C++ compiler {compiler[0]!r} "
            "was not found. Install g++, or set CXX"
        )
    print(f"pengdnn: building the op for TensorFlow {tf.__version__}, once", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "op.so"
        command = [
            *(*compiler, *_FLAGS, *tf.sysconfig.get_compile_flags(), f"-I{native.SOURCES}"),
            *(*_SOURCES, *tf.sysconfig.get_link_flags(), "-o", library),
        ]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if result.returncode != 0:
            raise PengDNNError(
                f"{compiler[0]} could not build the TensorFlow op:\n{result.stderr[-2000:]}"
            )
        return library.read_bytes()
