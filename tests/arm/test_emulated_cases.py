"""Every kernel against the oracle, compiled here and run on an emulated CPU of each target."""

import numpy as np
import pytest

from arm.emulator import CPUS, ProgramError, run_program
from pengdnn.compiler import compile_graph
from pengdnn.targets import TARGETS
from support.arrays import EDGES, assert_agrees, floats
from support.cases import CASES

ARM_TARGETS = [name for name, target in TARGETS.items() if target.arch == "aarch64"]


@pytest.mark.parametrize("target", ARM_TARGETS)
@pytest.mark.parametrize("name", CASES)
def test_agrees_with_the_oracle(name, target):
    case = CASES[name]()
    program = compile_graph(case.graph(), TARGETS[target])
    requests = [(*request, *case.weights) for request in case.requests]
    expected = [case.expected(request) for request in case.requests]
    for edge, threads in zip(EDGES, (1, 3), strict=True):
        _, replies = run_program(CPUS[target], [program], requests, threads, edge)
        for results, wanted in zip(replies, expected, strict=True):
            for actual, ideal in zip(results, wanted, strict=True):
                assert_agrees(actual, ideal, case.tolerance)


@pytest.mark.parametrize("target", ARM_TARGETS)
def test_a_rows_result_does_not_depend_on_its_batch(target):
    case, dense = CASES["deepfm"](), floats(23, 3)
    ids = np.arange(23 * 6).reshape(23, 6) % 90
    batches = [(ids[:rows], dense[:rows], *case.weights) for rows in (23, 1, 2, 3, 4, 9)]
    program = compile_graph(case.graph(), TARGETS[target])
    _, (whole, *parts) = run_program(CPUS[target], [program], batches, threads=3)
    for part in parts:
        for some, every in zip(part, whole, strict=True):
            np.testing.assert_array_equal(some, every[: len(some)])


@pytest.mark.parametrize("target", ARM_TARGETS)
def test_names_the_first_bad_id(target):
    case = CASES["deepfm"]()
    ids = np.zeros((40, 6), np.int64)
    ids[7, 2], ids[30, 0] = 2**32, -1
    program = compile_graph(case.graph(), TARGETS[target])
    with pytest.raises(ProgramError, match=rf"\[44\] = {2**32} is not in \[0, 90\)"):
        run_program(CPUS[target], [program], [(ids, floats(40, 3), *case.weights)], threads=3)
