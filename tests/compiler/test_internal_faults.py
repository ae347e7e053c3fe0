"""A fault in the compiler itself is an error, and never a program."""

from dataclasses import dataclass

import pytest

from pengdnn import PengDNNError, ir
from pengdnn.compiler import compile_graph
from pengdnn.ir import Builder
from pengdnn.jit.dtypes import DType
from pengdnn.passes.rewriting import rewrite_graph
from pengdnn.targets import host_target


def test_an_op_with_no_lowering():
    @dataclass(frozen=True)
    class Novel(ir.Op):
        def infer(self, x):
            return x.type

    build = Builder()
    x = build.input("x", DType.F32, (4,))
    with pytest.raises(NotImplementedError, match="Novel has no lowering"):
        compile_graph(build.graph(build.make(Novel(), x)), host_target())


def test_rules_that_undo_each_other():
    def swap_operands(build, value):
        if len(value.operands) == 2:
            return build.make(value.op, *value.operands[::-1])

    build = Builder()
    total = build.apply("add", *(build.input(name, DType.F32, (4,)) for name in "xy"))
    with pytest.raises(PengDNNError, match="do not settle"):
        rewrite_graph(build.graph(total), [swap_operands])
