"""libpengdnn.so through ctypes. The enumerators are read from its header."""

import ctypes as c
import re
import threading
from pathlib import Path

import ml_dtypes
import numpy as np

from support.arrays import guarded

TYPES = {
    "F32": np.float32,
    "BF16": ml_dtypes.bfloat16,
    "F16": np.float16,
    "S32": np.int32,
    "S8": np.int8,
    "U8": np.uint8,
}
Sizes = c.POINTER(c.c_int64)
Work = c.CFUNCTYPE(None, c.c_void_p, c.c_int)
Parallel = c.CFUNCTYPE(None, c.c_void_p, c.c_int, Work, c.c_void_p)


def _structure(**fields):
    return type("Structure", (c.Structure,), {"_fields_": list(fields.items())})


Tensor = _structure(type=c.c_int, rank=c.c_int, dims=Sizes, strides=Sizes)
PostOp = _structure(function=c.c_int, alpha=c.c_float, beta=c.c_float, operand=Tensor)
Output = _structure(tensor=Tensor, post_ops=c.POINTER(PostOp), post_op_count=c.c_int)
Window = _structure(groups=c.c_int64, strides=Sizes, dilations=Sizes, padding_before=Sizes)
Packing = _structure(bytes=c.c_size_t, panel_columns=c.c_int64, depth_group=c.c_int64)
Cell = _structure(
    kind=c.c_int,
    activation=c.c_int,
    alpha=c.c_float,
    is_reversed=c.c_int,
    **dict.fromkeys(("peepholes", "projection", "attention", "bias"), c.POINTER(Tensor)),
)
Threads = _structure(run=Parallel, context=c.c_void_p)


class StatusError(Exception):
    """Its message starts with the status's name."""


def sizes(numbers):
    return (c.c_int64 * len(numbers))(*numbers)


def address(array):
    return c.c_void_p(array.ctypes.data)


class Library:
    def __init__(self, folder):
        self.c = c.CDLL(str(Path(folder, "lib/libpengdnn.so")))
        self.c.pengdnn_target.restype = self.c.pengdnn_last_error.restype = c.c_char_p
        self.c.pengdnn_scratch_bytes.restype = c.c_size_t
        header = Path(folder, "include/pengdnn.h").read_text()
        enums = {
            name: {key: int(value) for key, value in re.findall(r"PENGDNN_(\w+) = (\d+)", body)}
            for body, name in re.findall(r"enum \{(.*?)\} pengdnn_(\w+);", header, re.S)
        }
        self.enums = enums
        self.statuses, self.types, self.functions = map(enums.get, ("status", "type", "function"))

    def call(self, name, *arguments):
        passed = [c.byref(a) if isinstance(a, c.Structure) else a for a in arguments]
        if status := getattr(self.c, f"pengdnn_{name}")(*passed):
            word = next(key for key, value in self.statuses.items() if value == status)
            raise StatusError(f"{word}: {self.c.pengdnn_last_error().decode()}")

    def tensor(self, array):
        name = next(name for name, dtype in TYPES.items() if array.dtype == dtype)
        strides = [stride // array.itemsize for stride in array.strides]
        return Tensor(self.types[name], array.ndim, sizes(array.shape), sizes(strides))

    def output(self, out, post_ops=()):
        """A post-op is (name, operand, alpha, beta), without those that it does not need."""
        described = (PostOp * len(post_ops))()
        for slot, (name, *rest) in zip(described, post_ops, strict=True):
            slot.function = self.functions[name]
            if rest and isinstance(rest[0], np.ndarray):
                slot.operand = self.tensor(rest[0])
                rest = rest[1:]
            slot.alpha, slot.beta = (*rest, 0, 0)[:2]
        return Output(self.tensor(out), described, len(post_ops))

    def create(self, name, *arguments, out, post_ops=(), threads=1):
        described = [self.tensor(a) if isinstance(a, np.ndarray) else a for a in arguments]
        handle = c.c_void_p()
        output = self.output(out, post_ops)
        self.call(f"create_{name}", *described, output, threads, c.byref(handle))
        operands = [x for _, *rest in post_ops for x in rest if isinstance(x, np.ndarray)]
        return Operation(self, handle, operands)


class Operation:
    def __init__(self, library, handle, operands):
        self.library, self.handle, self.operands = library, handle, operands
        self.scratch_bytes = library.c.pengdnn_scratch_bytes(handle)
        self.shares = 1
        """How many threads the latest run asked for."""

    def __del__(self):
        self.library.c.pengdnn_destroy(self.handle)

    def packing(self):
        self.library.call("get_packing", self.handle, packing := Packing())
        return packing

    def pack(self, weights, edge="end"):
        packed = guarded(np.full(self.packing().bytes, 0xFF, np.uint8), edge)
        self.library.call("pack", self.handle, address(weights), address(packed))
        return packed

    def packer(self, threads):
        self.library.call("create_packer", self.handle, threads, c.byref(handle := c.c_void_p()))
        return Operation(self.library, handle, [])

    def run(self, inputs, out):
        """With scratch that is full of NaN, and ends at a guard page."""
        scratch = guarded(np.full(self.scratch_bytes, 0xFF, np.uint8), "end")
        arrays = [*inputs, *self.operands]
        addresses = (c.c_void_p * len(arrays))(*map(address, arrays))
        threads = Threads(Parallel(self._in_parallel))
        self.library.call("run", self.handle, addresses, address(out), address(scratch), threads)

    def _in_parallel(self, _, count, work, job):
        self.shares = count
        threads = [threading.Thread(target=work, args=(job, i)) for i in reversed(range(count))]
        for step in threading.Thread.start, threading.Thread.join:
            list(map(step, threads))
