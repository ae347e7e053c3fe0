"""Every kernel against the oracle, on every target that this CPU runs."""

from dataclasses import replace

import numpy as np
import pytest

import pengdnn
from pengdnn.compiler import compile_graph
from pengdnn.native._runtime import Executable
from pengdnn.targets import TARGETS, runs_here
from support.arrays import EDGES, assert_agrees, guarded
from support.cases import CASES

RUNNABLE = [target for target in TARGETS.values() if runs_here(target) and not target.tuned_for]
if runs_here(avx2 := TARGETS["avx2"]) and not runs_here(avx512 := TARGETS["avx512"]):
    # The same 16-lane code, with each vector in two registers.
    halves = {"requires": avx2.requires, "llvm_features": avx2.llvm_features}
    RUNNABLE.append(replace(avx512, name="avx512 on avx2", **halves))


@pytest.mark.parametrize("target", RUNNABLE, ids=lambda target: target.name)
@pytest.mark.parametrize("name", CASES)
def test_agrees_with_the_oracle(name, target, our_kernel_runs):
    case = CASES[name]()
    program = compile_graph(case.graph(), target)
    for edge, threads in zip(EDGES, (1, 3), strict=True):
        pengdnn.set_num_threads(threads)
        executable = Executable(program, tuple(guarded(w, edge) for w in case.weights))
        for request in case.requests:
            expected, inputs = case.expected(request), tuple(guarded(x, edge) for x in request)
            results = executable.run(inputs)
            results = results if isinstance(results, list) else [results]
            results[0] = executable.run(inputs, guarded(np.full_like(results[0], 77), edge))
            results[0] = results[0][0] if len(results) > 1 else results[0]
            for actual, wanted in zip(results, expected, strict=True):
                assert_agrees(actual, wanted, case.tolerance)
