"""The dot-product instructions: that they are emitted, and required only where they are used.

tests/arm runs Arm's under QEMU. Few servers have the 256-bit VNNI, so its kernels are checked with
a function in the place of the instruction.
"""

import re
from dataclasses import replace

import numpy as np
import pytest

from pengdnn.compiler import assembly_of, compile_graph
from pengdnn.jit import dot, llvm
from pengdnn.jit.dtypes import DType
from pengdnn.native._runtime import Executable
from pengdnn.ops.linear import linear_graph
from pengdnn.ops.quantization import Types
from pengdnn.targets import TARGETS, host_target, runs_here
from support.arrays import assert_agrees, guarded
from support.assembly import straight_loops
from support.cases import CASES

F32, I32, BF16, I8, U8 = DType.F32, DType.I32, DType.BF16, DType.I8, DType.U8


def extended(name, *extensions):
    return replace(TARGETS[name], extensions=extensions)


def layer(a, b):
    return linear_graph(256, 128, (), (), Types(a, b, F32 if a.is_float else I32))


@pytest.mark.parametrize(
    ("target", "a", "b", "instruction"),
    [
        (extended("avx2"), U8, I8, "vpmaddwd"),
        (extended("avx2"), F32, BF16, "vfmadd"),
        (extended("avx2", "avxvnni"), U8, I8, r"\{vex\}\svpdpbusd.*ymm"),
        (extended("avx512"), I8, I8, "vpmaddwd.*zmm"),
        (extended("avx512", "avx512vnni"), I8, I8, "vpdpbusd.*zmm"),
        (extended("avx512", "avx512bf16"), BF16, BF16, "vdpbf16ps.*zmm"),
        (extended("neon"), U8, I8, r"mla\sv"),
        (TARGETS["kunpeng920"], U8, I8, r"sdot\sv.*\.4b\[\d\]"),
        (extended("neon", "i8mm"), U8, I8, r"usmmla\sv"),
        (extended("neon", "bf16"), BF16, BF16, r"bfmmla\sv"),
        (extended("sve256"), I8, I8, r"sdot\sz.*\.b\[\d\]"),
        (extended("sve256", "bf16"), BF16, BF16, r"bfmmla\sz"),
        (TARGETS["kunpeng920b"], I8, I8, r"sdot\sv.*\.4b\[\d\]"),
        (TARGETS["kunpeng950"], I8, I8, r"^smmla\sz"),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
def test_multiplies_in_registers(target, a, b, instruction):
    text = assembly_of(layer(a, b), target)
    loops = [loop for loop in straight_loops(text) if loop.matching(instruction)]
    assert len(loops) >= target.mr
    for loop in loops:
        assert not loop.stack_accesses, loop
    assert "pmaddubsw" not in text


def test_a_program_requires_only_the_extensions_that_it_uses():
    def named(a, b):
        program = compile_graph(layer(a, b), extended("sve256", "dotprod", "i8mm", "bf16"))
        return set(re.findall(rb"dotprod|i8mm|bf16", program))

    assert (named(F32, I8), named(U8, I8), named(BF16, BF16)) == (set(), {b"i8mm"}, {b"bf16"})


@pytest.mark.parametrize(
    ("name", "expected"), [("sve256", ("dotprod", "bf16")), ("kunpeng950", ("dotprod",))]
)
def test_the_host_target_has_the_useful_extensions_of_the_cpu(name, expected, monkeypatch):
    features = ["neon", "dotprod", "sve256", "bf16"]
    monkeypatch.setattr("pengdnn.targets.host._runtime.cpu_features", lambda: features)
    monkeypatch.setenv("PENGDNN_TARGET", name)
    assert host_target().extensions == expected


def _products(byte):
    pick = f"<8 x i32> <{', '.join(f'i32 {4 * lane + byte}' for lane in range(8))}>"
    return f"""
        %p{byte} = shufflevector <32 x i32> %products, <32 x i32> poison, {pick}
        %s{byte + 1} = add <8 x i32> %s{byte}, %p{byte}"""


# As Intel's manual defines it: the first bytes are unsigned, the second signed, and sums wrap.
VPDPBUSD = f"""
    define internal <8 x i32> @vpdpbusd(<8 x i32> %s0, <32 x i8> %a, <32 x i8> %b) nounwind {{
        %unsigned = zext <32 x i8> %a to <32 x i32>
        %signed = sext <32 x i8> %b to <32 x i32>
        %products = mul <32 x i32> %unsigned, %signed {"".join(map(_products, range(4)))}
        ret <8 x i32> %s4
    }}
"""


@pytest.mark.skipif(not runs_here(TARGETS["avx2"]), reason="needs AVX2")
@pytest.mark.parametrize("name", ["i8 by i8 37x83", "u8 by i8 at run time"])
def test_vnni_kernels_with_a_stand_in_for_the_instruction(name, monkeypatch, tmp_path):
    def substituted(source, target, compile=llvm.object_code):
        intrinsic = '@"llvm.x86.avx512.vpdpbusd.256"'
        source, declared = re.subn(f"declare .*{intrinsic}.*", VPDPBUSD, source)
        assert declared == 1
        return compile(source.replace(intrinsic, "@vpdpbusd"), target)

    monkeypatch.setenv("PENGDNN_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(llvm, "object_code", substituted)
    monkeypatch.setattr(dot, "_require", lambda code, extension: None)
    case = CASES[name]()
    program = compile_graph(case.graph(), extended("avx2", "avxvnni"))
    executable = Executable(program, case.weights)
    for request in case.requests:
        result = executable.run(tuple(guarded(x, "end") for x in request))
        assert_agrees(result, np.asarray(*case.expected(request)), 0)
