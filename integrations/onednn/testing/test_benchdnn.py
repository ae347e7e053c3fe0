"""oneDNN's own test program on cases/DRIVER.ours, which we must take, and .others, which not."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from integrations.onednn.testing.random_cases import Cases

CASES = sorted(Path(__file__).with_name("cases").iterdir())
DRIVERS = list(dict.fromkeys(path.stem for path in CASES))
# Mistrusted results were right, but too many of them were zero for benchdnn to count them.
_NOT_FAILURES = ("PASSED", "MISTRUSTED", "SKIPPED")


@dataclass(frozen=True)
class Case:
    state: str
    is_ours: bool
    has_faster_rival: bool
    command: str


def run_batch(run, cache, driver, path, *filters):
    # A fast reference is another oneDNN primitive, and so would be ours too.
    options = [f"--{driver}", *filters, "-v5", "--fast-ref=false", f"--batch={path}"]
    process = run(cache / "build/tests/benchdnn/benchdnn", *options)
    cases, start = [], 0
    for found in re.finditer(r"^\d+:([A-Z_]+) .*?__REPRO: (.*)$", process.stdout, re.MULTILINE):
        printed = process.stdout[start : found.start()]
        is_ours = "oneDNN implementation: pengdnn:" in printed
        cases.append(Case(found[1], is_ours, "later implementation is faster" in printed, found[2]))
        start = found.end()
    assert f"tests:{len(cases)} " in process.stdout, process.stdout[-2000:] + process.stderr
    assert "CPU reference" not in process.stdout
    return cases


@pytest.fixture(scope="module")
def results(run, cache):
    return {path.name: run_batch(run, cache, path.stem, path) for path in CASES}


@pytest.mark.parametrize("name", [path.name for path in CASES])
def test_cases(results, name):
    assert [case for case in results[name] if case.state not in _NOT_FAILURES] == []
    ran = [case for case in results[name] if case.state != "SKIPPED"]
    assert ran
    if os.environ.get("ONEDNN_BUILD") in ("jit", "arm"):
        ran = [case for case in ran if case.is_ours or not case.has_faster_rival]
    assert [case.command for case in ran if case.is_ours != name.endswith(".ours")] == []


def test_totals(results):
    print(f"\n{'':8} {'passed':>7} {'on pengdnn:':>12} {'mistrusted':>11} {'skipped':>8} failed")
    total = 0
    for driver in DRIVERS:
        cases = results[f"{driver}.ours"] + results[f"{driver}.others"]
        passed, mistrusted, skipped = (sum(c.state == s for c in cases) for s in _NOT_FAILURES)
        ours = sum(case.state == "PASSED" and case.is_ours for case in cases)
        failed = len(cases) - passed - mistrusted - skipped
        print(f"{driver:8} {passed:7} {ours:12} {mistrusted:11} {skipped:8} {failed:6}")
        total += passed
    assert total >= 2000


def count_passes_of_ours(run, cache, driver, batch):
    """With no other implementation to fall through to, what we decline may be unimplemented."""
    cases = run_batch(run, cache, driver, batch, "--global-impl=pengdnn")
    assert [case for case in cases if case.state not in (*_NOT_FAILURES, "UNIMPLEMENTED")] == []
    return sum(case.state == "PASSED" and case.is_ours for case in cases)


@pytest.mark.parametrize("driver", [driver for driver in DRIVERS if driver != "matmul"])
def test_what_we_take_of_onednns_own_cases(run, cache, driver):
    """Those for matmul are too large for an unoptimised reference."""
    batch = cache / f"source/tests/benchdnn/inputs/{driver}/test_{driver}_smoke"
    assert count_passes_of_ours(run, cache, driver, batch) > 0


@pytest.mark.parametrize("driver", DRIVERS)
def test_what_we_take_of_random_cases(run, cache, driver, tmp_path):
    make, batch = getattr(Cases(driver), driver), tmp_path / "cases"
    batch.write_text("".join(f"--reset --allow-enum-tags-only=0 {make()}\n" for _ in range(300)))
    assert count_passes_of_ours(run, cache, driver, batch) >= 30
