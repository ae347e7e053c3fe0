"""Every tuned number says where it came from, and only the declared ones can change a result."""

from dataclasses import fields, replace

import numpy as np
import pytest

from pengdnn.compiler import compile_graph
from pengdnn.ir import Builder
from pengdnn.native._runtime import Executable
from pengdnn.targets import TARGETS, Tuning, baseline_of, host_target
from pengdnn.targets.tuning import CHANGES_BITS
from support.arrays import floats
from support.cases.case import F32, B, K, weight_inputs

NUMBERS = [field.name for field in fields(Tuning) if field.name != "origins"]
# The only CPUs on which anything has been timed. Both are x86.
MEASURED_ON = {"AMD Zen 3", "AMD Zen 4"}


@pytest.mark.parametrize("name", TARGETS)
def test_every_number_has_an_origin(name):
    origins = TARGETS[name].tuning.origins
    assert set(origins) == set(NUMBERS)
    assert all(bool(origin.source) == (origin.kind != "guess") for origin in origins.values())


@pytest.mark.parametrize("name", [name for name, t in TARGETS.items() if t.arch == "aarch64"])
def test_no_arm_record_claims_a_measurement_on_arm(name):
    """Whatever it calls measured is an x86 CPU's number, which it inherited unchanged."""
    tuning = TARGETS[name].tuning
    for number, origin in tuning.origins.items():
        if origin.kind == "measured":
            assert origin.source in MEASURED_ON
            assert getattr(tuning, number) == getattr(TARGETS["avx2"].tuning, number)


def results_with(**numbers):
    """The bytes of long and short products and of a sum, under a revised tuning."""
    target = baseline_of(host_target())
    target = replace(target, tuning=replace(target.tuning, **numbers))
    inputs, weights = (floats(13, 2500), floats(2500, 40)), (floats(2500, 96), floats(96, 96))
    build = Builder()
    x, unpacked = build.input("x", F32, (B, 2500)), build.input("b", F32, (K, 40))
    a = build.input("a", F32, (B, K))
    deep, square = weight_inputs(build, *weights)
    hidden = build.apply("relu", build.matmul(x, deep))
    graph = build.graph(
        build.matmul(hidden, square),
        build.matmul(a, unpacked),
        build.matmul(x, build.slice(deep, 1, 0, 1)),
        build.reduce("sum", build.slice(x, 1, 0, 64 * target.lanes), 1),
    )
    results = Executable(compile_graph(graph, target), weights).run((*inputs, inputs[0]))
    return [np.asarray(each).tobytes() for each in results]


@pytest.mark.usefixtures("our_kernel_runs")
def test_only_the_declared_numbers_change_bits():
    tuning, usual = baseline_of(host_target()).tuning, results_with()
    others = {name: max(getattr(tuning, name) // 2, 1) for name in NUMBERS}
    assert results_with(**{k: n for k, n in others.items() if k not in CHANGES_BITS}) == usual
    changes = {"l1": tuning.l1 * 2, "l2": 1 << 16, "nr": 64, "panels_in_l2": 64}
    changes["long_line_vectors"] = 128
    assert set(changes) == set(CHANGES_BITS)
    for name, number in changes.items():
        assert results_with(**{name: number}) != usual, name
