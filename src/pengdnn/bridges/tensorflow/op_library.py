"""Builds the op against the installed TensorFlow, once, and registers it."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from pengdnn import native
from pengdnn.errors import PengDNNError
from pengdnn.jit import cache as disk_cache

OP_NAME = "PengDnnRegion"
FILE_NAME = "pengdnn_op.so"
HOST = f"TensorFlow {tf.__version__} on {os.uname().machine}"
_FOLDERS = [native.SOURCES / name for name in ("hosts/tensorflow", "features", "runtime")]
_GUARD = native.SOURCES / "hosts/tensorflow/guard.cc"
# The host's come first, as TensorFlow's headers take longer to compile than all the rest.
_SOURCES = [file for folder in _FOLDERS for file in sorted(folder.glob("*.cc")) if file != _GUARD]
_HEADERS = [file for folder in _FOLDERS for file in sorted(folder.glob("*.h"))]
_FLAGS = ["-O2", "-DNDEBUG", "-fPIC", "-fno-plt", "-fvisibility=hidden", "-w"]
_MOST_COMPILERS = 4


@cache
def register() -> None:
    if op_def_registry.get(OP_NAME):  # The host has loaded a library of its own.
        return
    if not (path := os.environ.get("PENGDNN_OP_LIBRARY")):
        # Loaded from memory, so the checked bytes are the ones run, and no folder must allow that.
        # The descriptor stays open, or the loader would take a later file for this one by its name.
        path = f"/proc/self/fd/{os.memfd_create(FILE_NAME)}"
        Path(path).write_bytes(library())
    try:
        tf.load_op_library(str(Path(path).absolute()))
    except tf.errors.OpError as error:
        # A library for another TensorFlow release reports that as an op's invalid name.
        reason = error.message.removeprefix("Invalid name: pengdnn: ").partition(" (Did you")[0]
        raise PengDNNError(f"cannot load the op library {path}: {reason}") from error
    if not op_def_registry.get(OP_NAME):
        raise PengDNNError(f"{path} is not the library that `pengdnn build-op` writes")


def fallback_count() -> int:
    """How many runs of regions in this process were left to TensorFlow's own kernels."""
    if not op_def_registry.get(OP_NAME):
        return 0
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        return int(session.run(graph.create_op("PengDnnFallbackCount", [], [tf.int64]).outputs[0]))


def library() -> bytes:
    files = [*_SOURCES, *_HEADERS, _GUARD]
    sources = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    host = f"{HOST} {tf.__git_version__} {tf.__compiler_version__}"
    return disk_cache.cached(f"{OP_NAME} {host} {_FLAGS} {sources}", _build)


def bazel_package() -> dict[Path, bytes]:
    """The op's sources and their build file, by relative path."""
    files = [native.SOURCES / "BUILD.bazel", *_SOURCES, *_HEADERS]
    return {file.relative_to(native.SOURCES): file.read_bytes() for file in files}


def _build() -> bytes:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    if not (program := shutil.which(compiler[0])):
        raise PengDNNError(
            f"the TensorFlow op is built on first use, and the C++ compiler {compiler[0]!r} "
            "was not found. Install g++, or set CXX, or set PENGDNN_OP_LIBRARY to the library "
            "from `pengdnn build-op` on another machine"
        )
    print(f"pengdnn: building the op for TensorFlow {tf.__version__}, once", file=sys.stderr)
    start = [
        str(Path(program).absolute()),
        *compiler[1:],
        *_FLAGS,
        *tf.sysconfig.get_compile_flags(),
    ]
    links = tf.sysconfig.get_link_flags()
    objects = [f"{file.parent.name}_{file.stem}.o" for file in _SOURCES]
    units = [
        [f"-I{native.SOURCES}", "-c", str(file), "-o", name]
        for file, name in zip(_SOURCES, objects, strict=True)
    ]
    guard = [f'-DPENGDNN_TENSORFLOW="{tf.__version__}"', str(_GUARD), *links, "-o", FILE_NAME]
    with tempfile.TemporaryDirectory() as folder:

        def run(step: list[str]) -> None:
            result = subprocess.run(
                [*start, *step], cwd=folder, capture_output=True, text=True, errors="replace"
            )
            if result.returncode != 0:
                raise PengDNNError(
                    f"{compiler[0]} could not build the TensorFlow op:\n{result.stderr[-2000:]}"
                )

        with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MOST_COMPILERS)) as pool:
            list(pool.map(run, units))
        run(["-shared", *objects, *links, "-o", "op.so"])
        run(["-shared", *guard, "-l:libtensorflow_cc.so.2", "-ldl"])
        return (Path(folder) / FILE_NAME).read_bytes()
