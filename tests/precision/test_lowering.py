"""A neutral graph is lowered under the gate by a host that has nothing but NumPy."""

import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from pengdnn import PengDNNError
from pengdnn.compiler import assembly_of, compile_graph
from pengdnn.ir import Builder
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import symbol
from pengdnn.native._runtime import Executable
from pengdnn.passes import wide_copies
from pengdnn.precision import rows
from pengdnn.precision.answers import Answer, Call
from pengdnn.precision.host import Region
from pengdnn.precision.lowering import Lowering
from pengdnn.precision.rewrite import Form, forms_for, lowered, switchable
from pengdnn.targets import TARGETS, baseline_of, host_target

ROWS, WIDTH = 300, 64
RNG = np.random.default_rng(0)
WEIGHTS = {
    name: (scale * RNG.standard_normal(shape)).astype(np.float32)
    for name, shape, scale in [
        ("table", (ROWS, WIDTH), 1),
        ("loud", (ROWS, 4), 1000),
        ("w1", (WIDTH, 128), 1 / 8),
        ("w2", (128, 4), 1 / 100),
    ]
}
WEIGHTS["table"][0] = 0
IDS = np.arange(ROWS)


def ranker():
    build = Builder()
    ids = build.input("ids", DType.I64, (symbol("b"),))
    table, loud, w1, w2 = (
        build.input(name, DType.F32, x.shape, is_weight=True) for name, x in WEIGHTS.items()
    )
    hidden = build.apply("relu", build.matmul(build.gather(table, ids), w1))
    return build.graph(build.apply("add", build.matmul(hidden, w2), build.gather(loud, ids)))


def expected(ids):
    table, loud, w1, w2 = WEIGHTS.values()
    return np.maximum(table[ids] @ w1, 0) @ w2 + loud[ids]


class NumpyHost:
    """A model of one region, which is also its own probe."""

    maths = np

    def __init__(self):
        self.regions = [Region(ranker(), ["ids", *WEIGHTS])]

    def unfused_reads(self):
        return set()

    def why_not_stored(self, name):
        return ""

    def why_fixed(self, name):
        return ""

    def read(self, name):
        return WEIGHTS[name]

    @contextmanager
    def probe(self, graphs, switchable):
        self.program, self.weights = compile_graph(graphs[0], host_target()), dict(WEIGHTS)
        yield self

    def set_ranges(self, region, ranges):
        self.weights["ranges"] = ranges

    def set_forms(self, region, forms):
        self.forms = forms

    def set_table(self, name, values):
        self.weights[name] = values

    def measure(self, signature, request):
        return {0: self.run(request["ids"])[-1]}

    def checked_answers(self):
        (answer,) = self.answers(None)
        assert answer.agrees
        return [answer]

    def answers(self, max_error):
        call = Call("score", {"ids": IDS}, [expected(IDS)])
        return [Answer(call, 0, "y", expected(IDS), self.run(IDS)[0], max_error)]

    def is_limited(self, answer):
        return True

    def run(self, ids):
        return Executable(self.program, (*self.weights.values(), self.forms)).run((ids,))


def lowering_to(precision, max_error, *targets):
    targets = targets or [TARGETS["kunpeng950"]]
    return Lowering(NumpyHost(), precision, {"score": [{"ids": IDS}]}, max_error, targets)


@pytest.mark.usefixtures("our_kernel_runs")
@pytest.mark.parametrize("extensions", [(), ("avx512bf16",)])
@pytest.mark.parametrize("precision", ["int8", "bf16"])
def test_what_the_limit_allows_becomes_narrow(precision, extensions):
    lowering = lowering_to(precision, 0.02, replace(TARGETS["avx512"], extensions=extensions))
    parts = {part.name: part for part in lowering.report()}
    found = {name: part.precision for name, part in parts.items()}
    assert found == {"table": precision, "loud": "f32", "w1": precision, "w2": "bf16"}
    assert parts["w2"].bytes_after == 1.5 * WEIGHTS["w2"].nbytes
    assert parts["w1"].int8_activations == (precision == "int8")
    assert parts["w1"].bf16_activations == (precision == "bf16" and bool(extensions))

    table = next(each for each in lowering.tables if each.name == "table")
    assert rows.narrowed(WEIGHTS["table"], table.dtype, np).nbytes == parts["table"].bytes_after
    scores = scores_of(lowering, host_target())
    assert 5e-4 < np.abs(scores - expected(IDS)).max() < 0.02


@pytest.mark.usefixtures("our_kernel_runs")
def test_layers_too_large_for_a_cache_have_only_bytes(monkeypatch):
    monkeypatch.setattr(wide_copies, "MOST_COPIED_WEIGHTS", WEIGHTS["w1"].size)
    lowering = lowering_to("int8", 0.02, TARGETS["neon"])
    layers = [(p.precision, p.bytes_after) for p in lowering.report() if p.kind == "layer"]
    assert layers == [("int8", WEIGHTS[name].size) for name in ("w1", "w2")]
    assert 5e-4 < np.abs(scores_of(lowering, host_target()) - expected(IDS)).max() < 0.02


def scores_of(lowering, target):
    (region,) = lowering.regions()
    stored = {t.name: rows.narrowed(WEIGHTS[t.name], t.dtype, np) for t in lowering.tables}
    weights = [*(WEIGHTS | stored).values(), *([] if region.ranges is None else [region.ranges])]
    return Executable(compile_graph(region.graph, target), tuple(weights)).run((IDS,))


def test_f16_sums_are_for_the_920_alone():
    def rounds_activations(max_error, *targets):
        lowering = lowering_to("f16", max_error, *targets)
        assert np.abs(scores_of(lowering, host_target()) - expected(IDS)).max() < max_error
        return any(part.f16_activations for part in lowering.report())

    kunpeng = TARGETS["kunpeng920"]
    assert rounds_activations(0.02, kunpeng, TARGETS["neon"])
    assert not rounds_activations(0.02, kunpeng, TARGETS["kunpeng950"])
    (region,) = lowering_to("f16", 0.02, kunpeng).regions()
    assert re.search(r"fmla\sv\d+\.8h", assembly_of(region.graph, kunpeng))


def test_the_gate_sees_the_rounding_of_f16_sums_on_any_cpu():
    build, x, w = Builder(), WEIGHTS["table"], WEIGHTS["w1"]
    rows_in = build.input("x", DType.F32, (symbol("b"), WIDTH))
    graph = build.graph(build.matmul(rows_in, build.input("w", DType.F32, w.shape, True)))
    target, ranges = baseline_of(host_target()), np.ones(WIDTH, np.float32)
    probe = compile_graph(switchable(graph, DType.F16, [list(Form)]), target)
    served = compile_graph(lowered(graph, DType.F16, [Form.ACTIVATIONS_TOO], {}), target)
    seen, _ = Executable(probe, (w, ranges, np.int32([Form.ACTIVATIONS_TOO]))).run((x,))
    with_f32_sums = Executable(served, (w, ranges)).run((x,))
    assert 2 * np.std(with_f32_sums - x @ w) < np.std(seen - x @ w) < 1e-3


@pytest.mark.parametrize(
    ("target", "extensions", "first", "after_relu"),
    [("neon", (), False, False), ("avx2", (), True, False), ("avx2", ("avxvnni",), True, True)],
)
def test_activations_are_rounded_only_where_that_is_faster(target, extensions, first, after_relu):
    build, targets = Builder(), [replace(TARGETS[target], extensions=extensions)]
    x = build.input("x", DType.F32, (symbol("b"), 256))
    w = build.input("w", DType.F32, (256, 256), is_weight=True)
    layers = build.matmul(x, w), build.matmul(build.apply("relu", x), w)
    chosen = [forms_for(layer, DType.I8, targets)[-1] is Form.ACTIVATIONS_TOO for layer in layers]
    assert chosen == [first, after_relu]


@pytest.mark.usefixtures("our_kernel_runs")
@pytest.mark.parametrize("width", [2, 6, 16, 70, 300])
@pytest.mark.parametrize(("dtype", "levels"), [(DType.I8, 127), (rows.NIBBLES, 7)])
def test_scaled_rows_are_read_to_within_half_a_step(dtype, levels, width):
    rng = np.random.default_rng(width)
    table = (rng.standard_normal((50, width)) * np.logspace(-6, 6, 50)[:, None]).astype(np.float32)
    table[0], table[1, ::2] = 0, 0
    build = Builder()
    ids = build.input("ids", DType.I64, (symbol("b"), 5))
    weight = build.input("table", DType.F32, table.shape, is_weight=True)
    graph = lowered(build.graph(build.gather(weight, ids)), DType.I8, [], {weight: dtype})
    stored = rows.narrowed(table, dtype, np)
    assert stored.shape == (50, (width if dtype is DType.I8 else width // 2) + 1)
    program = compile_graph(replace(graph, inputs=graph.inputs[:-1]), host_target())
    found = Executable(program, (stored,)).run((np.arange(50).reshape(10, 5),)).reshape(50, width)
    half_a_step = np.abs(table).max(1, keepdims=True) / levels / 2 * 2**0.25
    assert (np.abs(found - table) <= half_a_step * 1.001).all() and not found[table == 0].any()
    np.testing.assert_allclose(found, rows.widen(stored, dtype, np), rtol=1e-5)


def test_a_limit_that_no_part_keeps_is_an_error():
    with pytest.raises(PengDNNError, match="no table or layer can be in int8 within"):
        lowering_to("int8", 1e-9)


def test_lowering_imports_no_framework():
    script = (
        f"import runpy, sys; runpy.run_path({__file__!r})['lowering_to']('int8', 0.02); "
        "assert not {'tensorflow', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
