import ctypes
import mmap
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

from pengdnn.clib import build_library
from pengdnn.errors import PengDNNError
from pengdnn.targets import TARGETS, host_target
from support.clib.binding import Cell, Output, StatusError, Tensor, Window, address, sizes
from support.clib.checks import CHECKS

EXAMPLE = Path(__file__).parents[2] / "examples/dense_layer.c"


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


@pytest.mark.parametrize("name", CHECKS)
def test_results(name, library):
    CHECKS[name](library)


def printed_by(source, folder, program, *flags):
    places = [f"-I{folder}/include", f"-L{folder}/lib", "-lpengdnn", "-o", program]
    subprocess.run(["cc", "-Wall", "-Wextra", "-Werror", source, *places, *flags], check=True)
    return subprocess.check_output([program], env={"LD_LIBRARY_PATH": f"{folder}/lib"}, text=True)


def test_a_run_allocates_nothing_and_takes_no_lock(folder, tmp_path):
    printed = printed_by(
        Path(__file__).with_name("watched_run.c"), folder, tmp_path / "run", "-ldl"
    )
    assert [int(count) > 0 for count in printed.split()] == [True, True, False, False, True]


def test_example(folder, target, tmp_path):
    printed = printed_by(EXAMPLE, folder, tmp_path / "example", "-std=c11", "-pedantic", "-fopenmp")
    x, weights = np.arange(64 * 256) % 7 - 3, np.arange(256 * 128) % 5 - 2
    y = np.maximum(x.reshape(64, 256) @ weights.reshape(256, 128) + np.arange(128), 0)
    assert printed == f"{target.name}: {y[0, 0]} {y[1, 1]} {y[-1, -1]}\n"


def test_it_exports_its_header_and_needs_only_the_system(folder):
    declared = set(re.findall(r"(pengdnn_\w+)\(", (folder / "include/pengdnn.h").read_text()))
    with (folder / "lib/libpengdnn.so").open("rb") as file:
        elf = ELFFile(file)
        symbols = elf.get_section_by_name(".dynsym").iter_symbols()
        assert {s.name for s in symbols if isinstance(s["st_shndx"], int)} == declared
        for tag in elf.get_section_by_name(".dynamic").iter_tags("DT_NEEDED"):
            assert re.match(r"(lib(stdc\+\+|gcc_s|c|m|pthread)\.so|ld-linux)", tag.needed)


def test_post_ops_need_no_temporary_of_the_outputs_size(library):
    a, b = zeros(4096, 64), zeros(64, 2048)
    out = zeros(4096, 2048, dtype=np.float16)
    post_ops = [("TANH",), ("MUL", out), ("SUM", 1.0)]
    assert (
        library.create("matmul", a, b, 1, out=out, post_ops=post_ops).scratch_bytes
        < out.nbytes / 16
    )


def test_small_work_stays_on_the_calling_thread(library):
    a, b, out = zeros(1, 64), zeros(64, 256), zeros(1, 256)
    operation = library.create("matmul", a, b, 0, out=out, threads=8)
    operation.run([a, b], out)
    assert operation.shares == 1


def test_offsets_are_64_bit(library):
    memory = mmap.mmap(-1, 2**33 + 4096, mmap.MAP_PRIVATE | 0x4000)  # MAP_NORESERVE
    a = np.ndarray((3, 8), np.float32, memory, strides=(2**32, 4))
    out = np.ndarray((3, 8), np.float32, memory, offset=64, strides=(2**32, 4))
    a[...], b = np.arange(24).reshape(3, 8), np.eye(8, dtype=np.float32)
    library.create("matmul", a, b, 0, out=out, post_ops=[("SQUARE",)]).run([a, b], out)
    np.testing.assert_array_equal(out, a * a)


def _window(groups=1, stride=1):
    return Window(groups, sizes([stride]), sizes([1]), sizes([0]))


_X, _IMAGE = zeros(2, 3), zeros(1, 5, 4).swapaxes(1, 2)
_OVERLAPPING = np.lib.stride_tricks.as_strided(_X, strides=(8, 4))
REFUSALS = [
    ("INVALID: the inner sizes", "matmul", [_X, _X, 0], _X),
    ("INVALID: the output must have", "matmul", [_X, _X.T, 0], _X),
    ("INVALID: a matrix needs two axes", "matmul", [_X, zeros(3), 0], zeros(2)),
    ("INVALID: the sizes of a", "matmul", [zeros(5, 2, 3), zeros(3, 3), 0], _X),
    ("INVALID: b is NULL", "matmul", [_X, None, 0], _X),
    ("UNSUPPORTED: .*matmul.f32.i8", "matmul", [_X, zeros(3, 3, dtype=np.int8), 0], _X),
    ("INVALID: x and the output differ", "elementwise", [_X.T], _X),
    ("INVALID: .* overlap", "elementwise", [_X], _OVERLAPPING),
    ("INVALID: x has a negative", "elementwise", [_X[::-1]], _X),
    ("INVALID: x has a negative", "elementwise", [Tensor(1, 1, sizes([-1]))], _X),
    ("INVALID: x has the unknown type 0", "elementwise", [Tensor(0, 0)], _X),
    ("INVALID: x has rank 13", "elementwise", [Tensor(1, 13)], _X),
    ("INVALID: x has no dims", "elementwise", [Tensor(1, 2)], _X),
    ("INVALID: .* too large", "elementwise", [Tensor(1, 2, sizes([2**40, 2**40]))], _X),
    ("INVALID: axis", "softmax", [_X, 2], _X),
    ("INVALID: epsilon", "layer_norm", [_X, ctypes.c_float(np.nan)], _X),
    ("INVALID: there are no parts", "concat", [_X, 0, 0], _X),
    ("INVALID: .* shorter", "concat", [_X, 1, 0], zeros(3, 3)),
    ("INVALID: .* longer", "concat", [_X, 1, 0], zeros(1, 3)),
    ("INVALID: .* more than the axis", "concat", [_X, 1, 0], zeros(2, 4)),
    ("INVALID: .* groups", "convolution", [_IMAGE, zeros(4, 4, 1), _window(groups=0)], _IMAGE),
    ("INVALID: strides", "convolution", [_IMAGE, zeros(4, 4, 1), _window(stride=0)], _IMAGE),
    ("INVALID: the window", "convolution", [_IMAGE, zeros(4, 4, 1), Window(1)], _IMAGE),
    (
        "UNSUPPORTED: a deconv",
        "deconvolution",
        [*[zeros(1, 1, 1, dtype=np.int8)] * 2, _window()],
        zeros(1, 1, 1),
    ),
    ("INVALID: the kind of pool", "pool", [_IMAGE, 0, sizes([1]), _window()], _IMAGE),
    ("INVALID: the window", "pool", [_IMAGE, 1, None, _window()], _IMAGE),
    ("INVALID: .* the channels of x", "resampling", [_IMAGE, 1], zeros(1, 3, 5)),
    ("INVALID: an empty image", "resampling", [zeros(1, 4, 0), 1], _IMAGE),
    ("INVALID: the reducer", "reduction", [_X, 6], _X),
    ("INVALID: the sizes of the output", "reduction", [_X, 1], zeros(2, 2)),
    ("INVALID: a statistic", "batch_norm", [_X, zeros(2), zeros(3), 1, ctypes.c_float(1)], _X),
    ("INVALID: the radius", "lrn", [_X, 1, ctypes.c_int64(-1), *[ctypes.c_float(1)] * 3], _X),
    ("INVALID: the groups", "shuffle", [_X, 1, ctypes.c_int64(2)], _X),
    ("INVALID: the kind of cell", "recurrence", [_X, _X, _X, Cell(0)], _X),
    ("INVALID: gates is not", "recurrence", [zeros(1, 2, 3, 3), _X, _X, Cell(2)], _X),
    ("INVALID: the weights", "recurrence", [zeros(1, 2, 3, 3), _X, zeros(3, 2, 3), Cell(3)], _X),
    ("INVALID: the output", "recurrence", [zeros(1, 2, 3, 3), _X, zeros(3, 3, 3), Cell(3)], _X),
]


@pytest.mark.parametrize(("message", "name", "arguments", "out"), REFUSALS)
def test_bad_descriptions_get_a_status_and_a_reason(library, message, name, arguments, out):
    with pytest.raises(StatusError, match=message):
        library.create(name, *arguments, out=out)


def test_bad_post_ops_and_threads(library):
    with pytest.raises(StatusError, match=r"INVALID: .* operand of post_ops\[1\]"):
        library.create("elementwise", _X, out=_X, post_ops=[("RELU",), ("ADD", zeros(2))])
    with pytest.raises(StatusError, match="UNSUPPORTED: a concat takes no post-ops"):
        library.create("concat", _X, 1, 0, out=_X, post_ops=[("RELU",)])
    with pytest.raises(StatusError, match="INVALID: threads"):
        library.create("elementwise", _X, out=_X, threads=0)
    x, handle, unknown = library.tensor(_X), ctypes.c_void_p(1), library.output(_X, [("RELU",)])
    unknown.post_ops[0].function = 63
    for output, message in (unknown, "unknown function"), (Output(x, None, 1), "post_ops is NULL"):
        with pytest.raises(StatusError, match=message):
            library.call("create_elementwise", x, output, 1, ctypes.byref(handle))
        assert handle.value is None


def test_bad_runs(library):
    operation = library.create("softmax", _X, 1, out=_X, post_ops=[("ABS",), ("SUM", 1.0)])
    pointers, op, out = ctypes.c_void_p * 1, operation.handle, address(_X)
    for message, arguments in {
        "op is NULL": (None, pointers(out), out, out),
        "inputs is NULL": (op, None, out, out),
        "an input is NULL": (op, pointers(None), out, out),
        "out is NULL": (op, pointers(out), None, out),
        "scratch is NULL": (op, pointers(out), out, None),
    }.items():
        with pytest.raises(StatusError, match=f"INVALID: {message}"):
            library.call("run", *arguments, None)
    with pytest.raises(StatusError, match="INVALID: the operation takes no packed weights"):
        operation.packing()


def test_a_build_that_cannot_work_is_refused_first(tmp_path, monkeypatch):
    foreign = TARGETS["neon" if os.uname().machine == "x86_64" else "avx2"]
    with pytest.raises(PengDNNError, match="both x86-64 and AArch64"):
        build_library(tmp_path, [host_target(), foreign])
    with pytest.raises(PengDNNError, match=f"such as {foreign.arch}-linux-gnu-g"):
        build_library(tmp_path, [foreign])
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(PengDNNError, match="'no-such-compiler' was not found"):
        build_library(tmp_path)
    assert not list(tmp_path.iterdir())
