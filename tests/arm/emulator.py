"""Runs what arm.mk has built on QEMU's AArch64 CPUs."""

import io
import os
import struct
import subprocess
from pathlib import Path

import numpy as np

from pengdnn.jit.dtypes import DType

BUILT = Path(__file__).resolve().parents[2] / "build/arm"


def _sve(model, bits):
    return f"{model},sve-default-vector-length={bits // 8}"


def as_kunpeng(cpu, part):
    return f"{cpu},midr={0x480F0000 | part << 4:#x}"


# For each target, a CPU on which it is the right choice, with as few other features as QEMU
# offers: cortex-a72 is plain Armv8.0, and a64fx has SVE but not SVE2. Only max has i8mm and bf16.
CPUS = {
    "neon": "cortex-a72",
    **{f"sve{bits}": _sve("a64fx", bits) for bits in (128, 256, 512)},
    "kunpeng920": as_kunpeng("neoverse-n1", 0xD01),
    "kunpeng920b": as_kunpeng(_sve("max", 256), 0xD02),
    "kunpeng950": as_kunpeng(_sve("max", 256), 0xD06),
}


class ProgramError(Exception):
    """The runtime raised an error, as opposed to crashing."""


def qemu(cpu):
    return ["qemu-aarch64", "-cpu", cpu]


def run_python(cpu, *arguments, **environment):
    """The AArch64 Python, with the cross-built package and its dependencies installed."""
    sysroot = BUILT / "sysroot"
    command = [*qemu(cpu), "-L", sysroot, sysroot / "usr/bin/python3", "-s", *arguments]
    inherited = {name: value for name, value in os.environ.items() if name != "PENGDNN_TARGET"}
    paths = {"PYTHONPATH": f"{BUILT / 'package'}:{BUILT / 'wheels'}"}
    return subprocess.run(
        command, env=inherited | paths | environment, capture_output=True, text=True, timeout=1800
    )


def run_program(cpu, programs, requests=(), threads=1, edge="end"):
    """The target that the loader picked from `programs`, and the outputs for each request."""
    message = [_words(threads, edge == "end", len(programs)), *map(_counted, programs)]
    message.append(_words(len(requests)))
    for array in (array for request in requests for array in request):
        header = _words(DType.of(array.dtype), array.ndim, *array.shape)
        message.append(header + _counted(array.tobytes()))

    command = [*qemu(cpu), BUILT / "run_program"]
    process = subprocess.run(command, input=b"".join(message), capture_output=True, timeout=600)
    if process.returncode == 1:
        raise ProgramError(process.stderr.decode())
    assert process.returncode == 0, process.stderr.decode()

    reply = io.BytesIO(process.stdout)
    target = reply.read(_read_word(reply)).decode()
    return target, [[_read_array(reply) for _ in range(_read_word(reply))] for _ in requests]


def _words(*numbers):
    return struct.pack(f"<{len(numbers)}q", *numbers)


def _counted(content):
    return _words(len(content)) + content


def _read_word(stream):
    return struct.unpack("<q", stream.read(8))[0]


def _read_array(stream):
    dtype = DType(_read_word(stream))
    shape = [_read_word(stream) for _ in range(_read_word(stream))]
    return np.frombuffer(stream.read(_read_word(stream)), dtype.numpy).reshape(shape)
