"""What LLVM makes of the kernels on every target, whether or not this CPU can run it.

tests/arm/test_throughput.py puts the same GEMM loops through llvm-mca.
"""

import re

import pytest

from pengdnn.compiler import assembly_of, compile_graph
from pengdnn.ir import Builder
from pengdnn.jit import llvm
from pengdnn.jit.image import link
from pengdnn.targets import TARGETS, runs_here
from support.assembly import gemm_loops, main_tile_loops, straight_loops
from support.cases import CASES
from support.cases.case import F32, I64, B, K, N


def targets(condition=lambda target: True):
    chosen = [target for target in TARGETS.values() if condition(target)]
    return pytest.mark.parametrize("target", chosen, ids=lambda target: target.name)


def assembly(target, operator, *inputs):
    build = Builder()
    values = [build.input(f"x{i}", dtype, shape) for i, (dtype, shape) in enumerate(inputs)]
    return assembly_of(build.graph(operator(build, *values)), target)


def sigmoid(build, x):
    return build.apply("sigmoid", x)


def softmax(build, x):
    return build.softmax(x, 1)


def whole_register(target):
    if target.arch == "x86_64":
        return {8: r"%ymm\d", 16: r"%zmm\d"}[target.lanes]
    return r"\bz\d" if target.lanes > 4 else r"\bq\d|\.4s\b"


@targets()
@pytest.mark.parametrize(("k", "n"), [(512, 256), (845, 150)])
def test_gemm_loops_keep_everything_in_registers(k, n, target):
    assert main_tile_loops(target, k, n)
    for loop in gemm_loops(target, k, n):
        assert not loop.stack_accesses, loop


@targets(lambda target: target.arch == "aarch64")
def test_run_time_strides_stay_in_registers_too(target):
    """Not on x86, which has half as many integer registers."""
    loops = straight_loops(assembly(target, Builder.matmul, (F32, (B, K)), (F32, (K, N))))
    products = [loop for loop in loops if loop.fmas]
    assert products
    for loop in products:
        assert not loop.stack_accesses, loop


@targets(lambda target: target.arch == "aarch64" and target.lanes == 4)
def test_neon_multiplies_by_lane(target):
    for loop in gemm_loops(target):
        assert loop.matching(r"fmla.*\.s\[\d\]") == loop.fmas
        assert not loop.matching("dup|ld1r"), loop


@targets()
@pytest.mark.parametrize("operator", [sigmoid, softmax])
def test_exponentials_are_vector_code_even_in_the_tail(operator, target):
    text = assembly(target, operator, (F32, (B, N)))
    assert not re.findall(r"\tv(?:add|sub|mul|div|max|fmadd\d+)ss\t|\tf\w+\ts\d+, s\d+, s\d+", text)
    loops = [loop for loop in straight_loops(text) if loop.fmas]
    assert loops
    for loop in loops:
        assert all(re.search(whole_register(target), line) for line in loop.fmas), loop


@targets()
def test_gather_copies_whole_vectors(target):
    loops = straight_loops(assembly(target, Builder.gather, (F32, (K, N)), (I64, (B,))))
    assert loops
    for loop in loops:
        accesses = loop.matching(r"^(?:ld|st|v?mov).*[(\[]")
        assert accesses, loop
        assert all(re.search(whole_register(target), line) for line in accesses), loop


@targets(lambda target: target.name.startswith(("sve", "avx512")))
@pytest.mark.parametrize("length", [N, 19], ids=str)
def test_tails_are_predicated(length, target):
    text = assembly(target, sigmoid, (F32, (length,)))
    assert re.search(r"ld1w\t.*p\d/z|vmovups\t.*\), %zmm\d+ \{%k", text)
    assert re.search(r"st1w\t.*p\d|vmovups\t%zmm.*\) \{%k", text)


@targets(lambda target: target.arch == "aarch64")
def test_transposing_stays_in_registers(target):
    text = assembly(
        target, lambda b, x, w: b.matmul(x, b.swap_last(w)), (F32, (1, 64)), (F32, (64, 64))
    )
    turning = [loop for loop in straight_loops(text) if loop.matching("zip|trn|unpck|shuf|perm")]
    assert turning
    for loop in turning:
        assert not loop.stack_accesses, loop


@pytest.mark.parametrize("name", list(CASES)[:1] if runs_here(TARGETS["avx512"]) else CASES)
def test_needs_no_outside_symbol(name, target=TARGETS["avx512"]):
    """Linking is the last step of a compile, and refuses one, as the next test shows.

    The other targets are linked where the cases are run: natively, and in tests/arm.
    """
    assert target.name.encode() in compile_graph(CASES[name]().graph(), target)


@targets(lambda target: target.name in ("avx2", "neon"))
def test_linking_refuses_an_outside_symbol(target):
    source = """
        define float @remainder(float %x, float %y) nounwind {
            %result = frem float %x, %y
            ret float %result
        }
    """
    with pytest.raises(AssertionError, match="fmodf"):
        link(llvm.object_code(source, target))
