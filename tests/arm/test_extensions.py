"""The forms of the dot-product instructions that no named target has, and CPUs that lack them."""

from dataclasses import replace

import pytest

from arm.emulator import CPUS, ProgramError, as_kunpeng, run_program
from pengdnn.compiler import compile_graph
from pengdnn.targets import TARGETS
from support.arrays import assert_agrees
from support.cases import CASES

EMULATED = {
    "neon": "max,sve=off",
    "sve128": "max,sve-default-vector-length=16",
    "sve256": "max,sve-default-vector-length=32",
    "sve512": "max,sve-default-vector-length=64",
}


@pytest.mark.parametrize("name", ["u8 by i8 at run time", "i8 by i8 37x83", "bf16 by bf16 2101x33"])
@pytest.mark.parametrize("generic", EMULATED)
def test_matrix_instructions_agree_with_the_oracle(generic, name):
    case, target = CASES[name](), TARGETS[generic]
    program = compile_graph(case.graph(), replace(target, extensions=target.known_extensions))
    requests = [(*request, *case.weights) for request in case.requests]
    _, replies = run_program(EMULATED[generic], [program], requests)
    for (result,), request in zip(replies, case.requests, strict=True):
        assert_agrees(result, *case.expected(request), case.tolerance)


def test_a_cpu_without_an_extension_refuses_only_the_programs_that_use_it():
    cpu = as_kunpeng(CPUS["sve256"], 0xD06)
    floats, integers = (CASES[name]().graph() for name in ("i8 weights 37x83", "i8 by i8 37x83"))
    tuned, baseline = (compile_graph(integers, TARGETS[name]) for name in ("kunpeng950", "neon"))
    assert run_program(cpu, [compile_graph(floats, TARGETS["kunpeng950"])])[0] == "kunpeng950"
    assert run_program(cpu, [tuned, baseline])[0] == "neon"
    with pytest.raises(ProgramError, match="needs neon, sve256, i8mm"):
        run_program(cpu, [tuned])
