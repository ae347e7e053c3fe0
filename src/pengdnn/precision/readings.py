"""The formulas by which kernels read the scaled rows that `rows` lays out."""

from pengdnn.jit.dtypes import DType
from pengdnn.kernels.formula import Apply, Formula, FormulaBuilder, Input, Literal
from pengdnn.precision.rows import NIBBLES, PAIR_OFFSET, SCALE_STEP


def _reading(half: str | None = None) -> Formula:
    """Of a stored element and of its row's last one, both as floats."""
    terms = FormulaBuilder()

    def apply(function: str, *arguments: int) -> int:
        return terms.add(Apply(function, arguments))

    def number(value: float) -> int:
        return terms.add(Literal.of(value, DType.F32))

    value, exponent = terms.add(Input(0)), terms.add(Input(1))
    if half:
        pair, exponent = (apply("sub", x, number(PAIR_OFFSET)) for x in (value, exponent))
        high = apply("round", apply("mul", pair, number(1 / 16)))
        value = high if half == "high" else apply("sub", pair, apply("mul", high, number(16)))
    scale = apply("exp", apply("mul", exponent, number(SCALE_STEP)))
    return terms.formula(apply("mul", value, scale))


READINGS = {DType.I8: (_reading(),), NIBBLES: (_reading("low"), _reading("high"))}
