"""A neutral graph is lowered under the gate by a host that has nothing but NumPy."""

import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from pengdnn import PengDNNError
from pengdnn.compiler import compile_graph
from pengdnn.ir import Builder
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import symbol
from pengdnn.native._runtime import Executable
from pengdnn.precision import rows
from pengdnn.precision.answers import Answer, Call
from pengdnn.precision.host import Region
from pengdnn.precision.lowering import Lowering
from pengdnn.targets import TARGETS, host_target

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


def lowering_to(precision, max_error, target=TARGETS["kunpeng950"]):
    return Lowering(NumpyHost(), precision, {"score": [{"ids": IDS}]}, max_error, [target])


@pytest.mark.usefixtures("our_kernel_runs")
@pytest.mark.parametrize("extensions", [(), ("avx512bf16",)])
@pytest.mark.parametrize("precision", ["int8", "bf16"])
def test_what_the_limit_allows_becomes_narrow(precision, extensions):
    lowering = lowering_to(precision, 0.02, replace(TARGETS["avx512"], extensions=extensions))
    parts = {part.name: part for part in lowering.report()}
    assert [name for name, part in parts.items() if part.precision != precision] == ["loud"]
    assert parts["w1"].int8_activations == (precision == "int8")
    assert parts["w1"].bf16_activations == (precision == "bf16" and bool(extensions))

    (region,) = lowering.regions()
    stored = {t.name: rows.narrowed(WEIGHTS[t.name], t.dtype, np) for t in lowering.tables}
    assert stored["table"].nbytes == parts["table"].bytes_after
    weights = [*(WEIGHTS | stored).values(), *([] if region.ranges is None else [region.ranges])]
    scores = Executable(compile_graph(region.graph, host_target()), tuple(weights)).run((IDS,))
    assert 5e-4 < np.abs(scores - expected(IDS)).max() < 0.02


def test_a_limit_that_no_part_keeps_is_an_error():
    with pytest.raises(PengDNNError, match="no table or layer can be in int8 within"):
        lowering_to("int8", 1e-9)


def test_lowering_imports_no_framework():
    script = (
        f"import runpy, sys; runpy.run_path({__file__!r})['lowering_to']('int8', 0.02); "
        "assert not {'tensorflow', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
