"""The form that all the library's programs share, and `native/hosts/clib/steps.cc` relies on.

A program writes one block of a larger matrix. Its arguments are matrices, then the gap between the
block's rows, and last any arguments whose constant shapes tell the library something.
"""

from pengdnn import ir
from pengdnn.ir import Builder, Graph, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, symbol

ROWS, COLUMNS = symbol("rows"), symbol("columns")


class BlockBuilder(Builder):
    def matrix(
        self, name: str, dtype: DType = DType.F32, shape: Shape = (ROWS, COLUMNS), step: int = 1
    ) -> Value:
        """Its rows are any distance apart, and its columns `step`."""
        return self.input(name, dtype, shape, strides=(symbol(f"{name}.stride"), step))

    def row(self, name: str) -> Value:
        return self.input(name, DType.F32, (1, COLUMNS))

    def number(self, name: str) -> Value:
        return self.input(name, DType.F32, (1, 1))

    def block(self, result: Value, **facts: Shape) -> Graph:
        """The output's rows are the result's, each followed by a gap that is left as it was."""
        (width,) = self.input("gap", DType.ANY, (symbol("gap"),)).shape
        for name, sizes in facts.items():
            self.input(name, DType.ANY, sizes)
        strides = result.shape[1] + width, 1
        return self.graph(result, declared=[ir.Output("out", strides)])
