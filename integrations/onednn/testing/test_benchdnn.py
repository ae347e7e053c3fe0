"""oneDNN's own test program on its own inputs, on random ones, and on those in `cases`."""

import os
from collections import Counter
from pathlib import Path

import pytest

from integrations.onednn.testing.benchdnn import SLOWER, TRAINING
from integrations.onednn.testing.own_inputs import DRIVERS, MOST_CASES, cases_of, is_plain_f32
from integrations.onednn.testing.random_cases import Cases

HAS_RIVALS = os.environ.get("ONEDNN_BUILD") in ("jit", "arm")


@pytest.fixture(scope="module")
def own(benchdnn):
    return {driver: benchdnn.results(driver, cases_of(benchdnn, driver)) for driver in DRIVERS}


@pytest.mark.parametrize("driver", DRIVERS)
def test_no_case_of_onednns_own_fails(own, driver):
    assert [case for case in own[driver] if case.has_failed] == []
    assert any(case.ran and (case.is_ours or case.reason == SLOWER) for case in own[driver])


def test_nine_in_ten_plain_f32_cases_of_inference_run_on_pengdnn(own):
    """Of those that we do not leave to a faster kernel. It prints the count for each driver."""
    print(f"\n{'':11}{'ran':>6}{'pengdnn':>8}{'plain f32':>12}  declined")
    ours = offered = 0
    for driver, cases in own.items():
        ran = [case for case in cases if case.ran]
        plain = [c for c in ran if is_plain_f32(c.command) and c.reason not in (TRAINING, SLOWER)]
        taken = sum(case.is_ours for case in plain)
        reasons = Counter(c.reason or "not in a list that we head" for c in ran if not c.is_ours)
        counts = f"{len(ran):6}{len(ran) - reasons.total():8}{f'{taken}/{len(plain)}':>12}"
        print(f"{driver:11}{counts} ", "; ".join(f"{n} {why}" for why, n in reasons.most_common()))
        ours, offered = ours + taken, offered + len(plain)
    print(f"Plain f32: {ours} of {offered}")
    assert ours >= 0.9 * offered > 0


def test_what_is_left_for_speed_goes_to_a_tuned_kernel(own):
    left = [case for cases in own.values() for case in cases if case.reason == SLOWER and case.ran]
    assert bool(left) <= HAS_RIVALS
    assert [c for c in left if c.implementation.startswith(("ref", "simple", "gemm:ref"))] == []


@pytest.mark.parametrize("driver", DRIVERS)
def test_random_cases(benchdnn, driver):
    make = getattr(Cases(driver, benchdnn.version), driver)
    # Some of oneDNN's own kernels give wrong results on such odd cases, or crash.
    ours_alone = "--skip-impl=ref,jit,brg,brdgmm,gemm,simple,acl,any"
    cases = benchdnn.results(
        driver, [f"{ours_alone} {make()}" for _ in range(min(MOST_CASES, 300))]
    )
    assert [case for case in cases if case.is_ours and case.has_failed] == []
    assert sum((c.ran and c.is_ours) or c.reason == SLOWER for c in cases) >= len(cases) / 5


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).with_name("cases").iterdir()), ids=lambda p: p.name
)
def test_chosen_cases(benchdnn, path):
    """We must take those of DRIVER.ours, and leave those of DRIVER.others to oneDNN."""
    cases = benchdnn.results(path.stem, benchdnn.listed(path.stem, path)[: 10 * MOST_CASES])
    assert [case for case in cases if case.has_failed] == []
    ran = [case for case in cases if case.ran and case.reason != SLOWER]
    assert [case for case in ran if case.is_ours != (path.suffix == ".ours")] == []
    assert any(case.ran for case in cases)
