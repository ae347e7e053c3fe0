"""The search, on a clock that follows a known model of a CPU. Real timings are a benchmark's."""

import json
from functools import partial
from math import log2

import numpy as np
import pytest

import pengdnn
from pengdnn.compiler import compile_graph
from pengdnn.native import _runtime
from pengdnn.targets import TARGETS, host_target, target_named
from pengdnn.targets.host import best_built_in, own_record_file
from pengdnn.targets.tuned import ALLOWED, Record
from pengdnn.tune import problems, search, tuner
from support.bundles import assert_agree, ranker, request

STOCK = best_built_in()
IDEAL = {
    **tuner.tile_shapes(STOCK)[0],
    **{"l2": 1 << 21, "panels_in_l2": 32, "one_row_vectors": 4, "least_prefetched_depth": 64},
    **{"bag_ids_ahead": 8, "gather_prefetched_lines": 2},
}
CROSSING = 40


def modelled_turns(rivals, turns, noise=np.random.default_rng(0)):  # noqa: B008
    def seconds(tuning, case):
        if "%" in case:
            return int(case.partition("%")[0]) if tuning.skips_zeros_below else CROSSING
        return np.prod([1 + 0.2 * abs(log2(getattr(tuning, k) / n)) for k, n in IDEAL.items()])

    return {
        target: seconds(target.tuning, case) * noise.normal(1, 0.005, turns)
        for target, case in rivals.items()
    }


@pytest.fixture
def modelled(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.delenv("PENGDNN_TARGET", raising=False)
    monkeypatch.setattr(search, "by_turn", modelled_turns)
    monkeypatch.setattr(problems, "_TABLE_FLOATS", 1 << 12)
    monkeypatch.setattr(problems.Problem, "loop", lambda self, target, case: case)
    monkeypatch.setattr(problems.Problem, "results", lambda self, target: [])


def test_a_bad_record_is_tuned_to_the_best_numbers(modelled, cli, tmp_path):
    bad = {"mr": 1, "nr": 128, "l2": 1 << 14, "skips_zeros_below": 100, "bag_ids_ahead": 1000}
    (tmp_path / "bad").write_bytes(Record(STOCK.name, "none", 0, (), bad).as_bytes())
    report = cli("tune", "--target", "bad", "-o", "good")
    numbers = json.loads((tmp_path / "good").read_text())["tuning"]
    assert numbers.items() >= {**IDEAL, "skips_zeros_below": CROSSING}.items()
    assert "1 x 128" in report and STOCK.name in report and str(tmp_path) not in report
    assert target_named("good").tuned_for == _runtime.cpu_model()
    assert not own_record_file().exists() and host_target() == STOCK


def test_later_compiles_use_the_record_and_give_the_same_scores(modelled, cli, tmp_path):
    source = ranker(tmp_path, width=200)
    cli("export", source, "-o", "before")
    assert "Later compiles on this CPU use it" in cli("tune")
    assert host_target().mr == IDEAL["mr"] and host_target().name in cli("info")
    cli("export", source, "-o", "after", "--target", f"{STOCK.name},{own_record_file()}")
    before, after = pengdnn.load("before"), assert_agree("after", source, request(9))
    assert (before.target, after.target) == (STOCK.name, host_target().name)
    np.testing.assert_equal(after(request(70)), before(request(70)))


def test_noise_alone_changes_nothing(modelled):
    choices = [{"elementwise_vectors": number} for number in (1, 2, 4, 8, 16)]
    finding = search.best_choice("", [problems.dense_layers((8, 8))], STOCK, choices)
    assert finding.after == finding.before and len(finding.evidence) == 4


def test_a_lone_rows_small_gain_does_not_slow_the_layers_that_skip_zeros(modelled, monkeypatch):
    def seconds(tuning, case):
        return 1 if tuning.one_row_vectors != 4 else 1.25 if "%" in case else 0.97

    def turns(rivals, count):
        return {target: [seconds(target.tuning, case)] * count for target, case in rivals.items()}

    monkeypatch.setattr(search, "by_turn", turns)
    outcome = tuner.tune(STOCK.name, STOCK, lambda _: None)
    (finding,) = (each for each in outcome.findings if "one_row_vectors" in each.after)
    assert finding.after == finding.before != {"one_row_vectors": 4}


@pytest.mark.usefixtures("our_kernel_runs")
def test_real_programs_are_timed_and_compared(monkeypatch):
    monkeypatch.setattr(problems, "_TABLE_FLOATS", 1 << 12)
    monkeypatch.setattr(search, "_FINAL_TURNS", 1)
    every = problems.dense_layers((40, 24)), problems.lookups(8, (4,)), problems.lookups(8, (4, 3))
    for problem in every:
        assert search.best_choice("", [problem], STOCK, [{"mr": 2}]).evidence["2"] > 0
    finding = search.zeros_worth_skipping(problems.rectified_layer(64, 128, 4), STOCK)
    assert finding.after["skips_zeros_below"] in ALLOWED["skips_zeros_below"]


def test_a_choice_that_changed_a_result_would_stop_the_tuning(monkeypatch):
    monkeypatch.setattr(problems.Problem, "results", lambda self, target: [target.mr])
    with pytest.raises(AssertionError, match="changes the results"):
        search.best_choice("", [problems.dense_layers((8, 8))], STOCK, [{"mr": 2}])


@pytest.mark.parametrize("name", ["neon", "sve256"])
def test_the_tiles_that_are_tried_compile_for_arm(name):
    stock, shapes = TARGETS[name], tuner.tile_shapes(TARGETS[name])
    assert {"mr": stock.mr, "nr": stock.nr} in shapes
    compiled = partial(compile_graph, problems.dense_layers((64, 64)).graph)
    programs = {compiled(search.with_numbers(stock, shape)) for shape in (shapes[0], shapes[-1])}
    assert len(programs) == 2


def test_what_cannot_be_tuned_is_refused_at_once(cli):
    other = "avx2" if STOCK.arch == "aarch64" else "neon"
    assert f"needs {other}" in cli("tune", "--target", other, fails=True)
    assert "unknown target" in cli("tune", "--target", "missing.json", fails=True)
    assert "cannot write" in cli("tune", "-o", "no/folder/record", fails=True)
