"""What the library's programs share: their forms, and the arguments that they declare.

An operator has several forms, the fastest first. The library offers arguments by name, and takes
the first form whose types, constant sizes and constant strides they fit. The last fits them all.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from pengdnn import ir
from pengdnn.clib.post_ops import CALL_WORDS, Fetch, Finish
from pengdnn.ir import Builder, Graph, Type, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size, symbol
from pengdnn.kernels.windows import Slide, Window
from pengdnn.targets import Target

F32 = DType.F32
ROWS, COLUMNS, DEPTH = symbol("rows"), symbol("columns"), symbol("depth")


@dataclass(frozen=True)
class Form:
    fetches: bool
    """It copies x a tile at a time. Otherwise x must have the right type and contiguous rows."""
    finishes: bool
    """It goes on through the table. Otherwise the output must be f32, with no more post-ops."""


DIRECT, FINISHING, GENERAL = FORMS = Form(False, False), Form(False, True), Form(True, True)
Forms = Sequence[Callable[[], Graph]]
Programs = Iterator[tuple[str, Forms, Target]]
"""A name comes once for each set of the target's extensions that changes its code."""


class Operator(Builder):
    """Declares what `native/hosts/clib/pass.cc` offers. A result is cut into tiles along `axis`."""

    def __init__(self, form: Form, shape: Shape = (ROWS, COLUMNS), axis: int = 0) -> None:
        super().__init__()
        self.form, self.axis = form, axis
        self.call = self.input("call", DType.I64, (CALL_WORDS,))
        self.input("shape", DType.ANY, shape)
        (self.post_ops,) = self.input(
            "post_ops", DType.ANY, (symbol("steps") * form.finishes,)
        ).shape

    def matrix(self, name: str, dtype: DType, shape: Shape, step: int | None = 1) -> Value:
        """Its rows are any distance apart. So are its columns, unless `step` is given."""
        strides = [symbol(f"{name}.stride.{axis}") for axis in range(len(shape))]
        return self.input(name, dtype, shape, strides=(*strides[:-1], step or strides[-1]))

    def x(self, dtype: DType, shape: Shape, converts: bool = False, axis: int = 0) -> Value:
        if not self.form.fetches:
            return self.matrix("x", dtype, shape)
        self.matrix("x", DType.ANY if converts else dtype, shape, None)
        return self.make(Fetch(Type(dtype, shape), axis), self.call)

    def row(self, name: str) -> Value:
        return self.input(name, F32, (ROWS, COLUMNS), strides=(0, 1))

    def number(self, name: str) -> Value:
        return self.input(name, F32, (1, 1))

    def after_product(self, sums: Value, shifts: Value | None = None) -> Value:
        """The post-ops that usually follow one. The library makes those that it lacks neutral."""
        f, x = self.apply, self.cast(sums, F32)
        if sums.dtype is not F32:
            factors = self.number("first_factor"), self.number("second_factor"), self.row("scales")
            for factor in factors:
                x = f("mul", x, factor)
        x = self.floored(f("add", x, shifts or self.row("shifts")))
        if sums.dtype is F32 or not self.form.finishes:
            return x
        return f("select", f("greater", self.number("keeps_sums"), 0.0), f("bits_as_f32", sums), x)

    def floored(self, x: Value) -> Value:
        """One instruction, as only x can be NaN."""
        floor = self.number("floor")
        return self.apply("select", self.apply("less", x, floor), floor, x)

    def image(self, name: str, dtype: DType, rank: int = 3) -> Value:
        """With its channels last."""
        return self.matrix(name, dtype, tuple(symbol(f"{name}.{a}") for a in range(rank + 2)))

    def window(
        self, taps: Sequence[int | None] = (None,) * 3, step: int | None = None
    ) -> tuple[Window, Shape]:
        """Of three axes, and the result's spatial sizes. Axes with known taps have no dilation.

        `step` is the last axis's stride.
        """
        fields = "outputs", "taps", "stride", "dilation", "before", "after"
        axes: list[list[Size]] = [[symbol(f"{field}.{a}") for field in fields] for a in range(3)]
        for axis, count in zip(axes, taps, strict=True):
            if count:
                axis[1], axis[3] = count, 1
        axes[-1][2] = step or axes[-1][2]
        self.input("window", DType.ANY, tuple(size for axis in axes for size in axis))
        return tuple(Slide(*axis[1:]) for axis in axes), tuple(axis[0] for axis in axes)

    def finished(self, result: Value, packing: Shape = ()) -> Graph:
        if self.form.finishes:
            result, strides = self.make(Finish(self.axis, self.post_ops), self.call, result), None
        else:
            strides = self.matrix("out", F32, result.shape).plain_view().strides
        if packing:
            self.input("packing", DType.ANY, packing)
        return self.graph(result, declared=[ir.Output("out", strides)])
