"""Every tuned number says where it came from, and none can change a result."""

from dataclasses import fields, replace

import numpy as np
import pytest

from pengdnn.compiler import compile_graph
from pengdnn.ir import Builder
from pengdnn.native._runtime import Executable
from pengdnn.targets import TARGETS, Tuning, baseline_of, host_target
from pengdnn.targets.tuned import ALLOWED
from support.arrays import floats
from support.cases import CASES
from support.cases.case import F32, B, K, weight_inputs
from support.effort import IS_THOROUGH

NUMBERS = [field.name for field in fields(Tuning) if field.name != "origins"]
# The only CPUs on which anything has been timed. All are x86.
MEASURED_ON = {"AMD Zen 2", "AMD Zen 3", "AMD Zen 4"}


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
def test_no_number_changes_bits():
    tuning, usual = baseline_of(host_target()).tuning, results_with()
    halved = {name: max(getattr(tuning, name) // 2, 1) for name in NUMBERS}
    assert results_with(**halved) == usual
    assert results_with(l1=tuning.l1 * 2, l2=1 << 26, nr=64, mr=2, panels_in_l2=1) == usual


def random_tuning(seed):
    """Of any numbers that a record may hold, the least and the greatest often."""
    rng, target = np.random.default_rng(seed), host_target()
    numbers = {}
    for name, values in ALLOWED.items():
        values = [n for n in values if n % target.lanes == 0] if name == "nr" else values
        numbers[name] = values[rng.choice([0, -1, *rng.integers(len(values), size=2)])]
    numbers["mr"] = min(numbers["mr"], max(512 // numbers["nr"] // 4, 1))  # Quicker to compile.
    return replace(target, tuning=replace(target.tuning, **numbers))


@pytest.mark.usefixtures("our_kernel_runs")
@pytest.mark.parametrize(("seed", "name"), [*enumerate(CASES)][:: 1 if IS_THOROUGH else 12])
def test_every_record_gives_the_same_bits(seed, name):
    case = CASES[name]()
    usual, tuned = (
        Executable(compile_graph(case.graph(), target), case.weights)
        for target in (host_target(), random_tuning(seed))
    )
    for request in case.requests:
        np.testing.assert_equal(tuned.run(request), usual.run(request))
