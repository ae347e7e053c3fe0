from dataclasses import replace

import pytest

from pengdnn import ir
from pengdnn.ir.value import Malformed
from pengdnn.ir.verifier import verify
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import symbol
from pengdnn.kernels.formula import Apply, Formula, Input
from pengdnn.passes.pipeline import after_all

ADD = ir.Map(Formula((Input(0), Input(1), Apply("add", (0, 1)))))
EXP = ir.Map(Formula((Input(0), Apply("exp", (0,)))))
BROKEN = {
    "one shape": lambda b, x, ids: b.make(ADD, x, b.swap_last(x)),
    "take the types": lambda b, x, ids: b.make(EXP, ids),
    "inner sizes": lambda b, x, ids: b.make(ir.MatMul(), x, x),
    "element count": lambda b, x, ids: b.make(ir.Reshape((5,)), x),
    "only a size of 1": lambda b, x, ids: b.make(ir.Expand((4, 3)), x),
    "in bounds": lambda b, x, ids: b.slice(x, 1, 1, 2, step=2),
    "along its axis": lambda b, x, ids: b.make(ir.Concat(0), x, b.swap_last(x)),
    "table and ids": lambda b, x, ids: b.make(ir.Gather(0, ""), x, x),
    "every symbol": lambda b, x, ids: b.iota(symbol("n"), DType.I32),
    "lists every input": lambda b, x, ids: b.make(ir.Input("stray", DType.F32, ())),
    "type that its op infers": lambda b, x, ids: replace(b.copy(x), shape=(3, 2)),
    "never static": lambda b, x, ids: replace(b.copy(x), is_static=True),
    "no result 1": lambda b, x, ids: b.make(ir.Result(1), b.copy(x)),
}


def graph_of(function):
    build = ir.Builder()
    x, ids = build.input("x", DType.F32, (2, 3)), build.input("ids", DType.I32, (4,))
    return build.graph(function(build, x, ids))


@pytest.mark.parametrize("rule", BROKEN)
def test_it_names_the_broken_rule(rule):
    with pytest.raises(Malformed, match=rule):
        verify(graph_of(BROKEN[rule]))


def test_the_suite_verifies_after_every_pass():
    passes = {"good": lambda graph: graph, "bad": lambda _: graph_of(BROKEN["inner sizes"])}
    with pytest.raises(Malformed, match=r"after bad, .* unlike MatMul\[2, 3\]"):
        after_all(graph_of(lambda b, x, ids: b.gather(x, ids)), passes)
