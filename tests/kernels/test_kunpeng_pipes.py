"""The GEMM's inner loops, counted against the vector pipes of Huawei's scheduling models.

The counts are from HIP09 (the 920B) and HIP12 (the 950) in openEuler's LLVM. They are no timings.
"""

import re
from dataclasses import replace

import pytest

from pengdnn.compiler import assembly_of
from pengdnn.ir import Builder, MatMul
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import symbol
from pengdnn.ops.linear import linear_graph
from pengdnn.ops.quantization import Types
from pengdnn.targets import TARGETS
from support.assembly import straight_loops

# Pipe slots that a load takes, in units of one multiply-add. Plain loads take none.
LOAD_SLOTS = {"kunpeng920b": {"ld1rw": 2, "ld1rqw": 2}, "kunpeng950": {"ld1rw": 1, "ld1rqw": 0}}
PRODUCT = r"^(fmla|sdot|smmla)\s"
FLOATS, BYTES = Types(DType.F32, DType.F32, DType.F32), Types(DType.I8, DType.I8, DType.I32)


def slots(instruction, cpu):
    name = instruction.split()[0]
    if name.startswith("ld1r"):
        return 1 if name == "ld1r" else LOAD_SLOTS[cpu][name]
    return not name.startswith(("ld", "st")) and bool(re.search(r"\b[vz]\d+\.", instruction))


def shares_of_peak(target, cpu, types):
    """For each shape of tile."""
    loops = straight_loops(assembly_of(linear_graph(512, 256, (), (), types), target))
    return [
        len(products) / sum(slots(line, cpu) for line in loop.instructions)
        for loop in loops
        if (products := loop.matching(PRODUCT))
    ]


@pytest.mark.parametrize("types", [FLOATS, BYTES], ids=["f32", "int8"])
@pytest.mark.parametrize("cpu", LOAD_SLOTS)
def test_only_products_take_the_vector_pipes(cpu, types):
    shares = shares_of_peak(TARGETS[cpu], cpu, types)
    assert len(shares) >= TARGETS[cpu].mr and set(shares) == {1}


@pytest.mark.parametrize(
    ("cpu", "fma_lanes", "share"),
    [("kunpeng920b", 1, 80 / 120), ("kunpeng920b", 4, 80 / 90), ("kunpeng950", 1, 80 / 100)],
)
def test_the_other_forms_of_the_loop_fall_short(cpu, fma_lanes, share):
    target = replace(TARGETS["sve256"], fma_lanes=fma_lanes)
    assert min(shares_of_peak(target, cpu, FLOATS)) == share


def test_the_920s_f16_loop_does_more_than_its_f32_peak():
    """Each `ld1r` takes a slot, as in LLVM's model of the 920, and an FMA does twice the work."""
    build = Builder()
    x = build.input("x", DType.F16, (symbol("batch"), 512))
    w = build.input("w", DType.F16, (512, 256), is_weight=True)
    graph = build.graph(build.make(MatMul(half_sums="if faster"), x, w))
    loops = straight_loops(assembly_of(graph, TARGETS["kunpeng920"]))
    main = max(loops, key=lambda loop: len(loop.matching(PRODUCT)))
    products = main.matching(r"^fmla\sv\d+\.8h")
    assert not main.stack_accesses and len(products) == 80
    assert 2 * len(products) / sum(slots(line, "kunpeng920") for line in main.instructions) == 1.6
