"""Finds the operands of a fused formula that count only where a mask of positions is true."""

from dataclasses import dataclass

from pengdnn import ir
from pengdnn.ir import Builder, Value
from pengdnn.ir.matching import broadcast_source, call_of
from pengdnn.jit.dtypes import DType
from pengdnn.kernels.formula import Apply, Formula, FormulaBuilder, Input, Literal, Term
from pengdnn.passes.magnitudes import is_modest


@dataclass(frozen=True)
class Guarded:
    operands: list[int]
    axis: int
    """Of the positions. The batch's is 0."""
    test: Formula
    masks: dict[int, Value]
    """The test's inputs, with a size of 1 on all other axes."""

    def lengths(self, build: Builder) -> Value:
        """As one fused op, since fusion is over."""
        masks = list(self.masks.values())
        counts = build.iota(masks[0].shape[self.axis], DType.I32)
        line = tuple(n if axis == self.axis else 1 for axis, n in enumerate(masks[0].shape))
        counts = build.view(ir.Expand(masks[0].shape), build.reshape(counts, line))
        terms, places = FormulaBuilder(), {number: at for at, number in enumerate(self.masks)}
        is_read = terms.inline(self.test, lambda i: terms.add(Input(places.get(i, 0))))
        one, zero = (terms.add(Literal.of(number, DType.I32)) for number in (1, 0))
        count = terms.add(Apply("add", (terms.add(Input(len(masks))), one)))
        formula = terms.formula(terms.add(Apply("select", (is_read, count, zero))))
        last = build.make(ir.Reduce("max", self.axis, formula), *masks, counts)
        return build.reshape(last, last.shape[:1])


def guarded(build: Builder, value: Value) -> Guarded | None:
    if not isinstance(value.op, ir.Map | ir.Reduce | ir.MatMul) or not value.operands:
        return None
    terms, is_product = value.op.formula.terms, isinstance(value.op, ir.MatMul)
    if is_product and value.operands[1].rank > 2:
        return None
    # A product's input 0 stands for its first operand, and the others follow its second.
    places = [i for i in range(len(value.operands)) if not (is_product and i == 1)]
    for at, term in enumerate(terms):
        if not (isinstance(term, Apply) and term.function == "select"):
            continue
        flag, *branches = term.arguments
        for side, branch in enumerate(branches):
            hidden = _inputs(terms, branch) - _inputs(terms, len(terms) - 1, (at, side + 1))
            tested = _inputs(terms, flag)
            if not hidden or not tested or (is_product and 0 in tested):
                continue
            masks = {i: broadcast_source(build, value.operands[places[i]]) for i in sorted(tested)}
            axes = {a for mask in masks.values() for a, size in enumerate(mask.shape) if size != 1}
            full = value.operands[places[min(tested)]].shape
            if len(axes) != 2 or 0 not in axes or (is_product and max(axes) == len(full) - 1):
                continue
            shape = tuple(size if axis in axes else 1 for axis, size in enumerate(full))
            masks = {i: build.view(ir.Expand(shape), mask) for i, mask in masks.items()}
            return Guarded([places[i] for i in hidden], max(axes), _test(terms, flag, side), masks)
    return None


def masks_as_selects(build: Builder, value: Value) -> Value | None:
    """x * mask becomes a select, where x is a sequence and the mask has a flag for each position.

    Only an x of modest size qualifies, as one that is not finite would make the product NaN.
    """
    function, arguments = call_of(value)
    if function != "mul" or value.rank != 3 or value.dtype is not DType.F32:
        return None
    for x, factor in arguments, arguments[::-1]:
        if not (isinstance(x, Value) and isinstance(factor, Value)):
            return None
        small = broadcast_source(build, factor)
        source = small.operands[0] if isinstance(small.op, ir.Reshape) else small
        match call_of(source):
            case "to_f32", [Value(dtype=DType.BOOL) as flags] if small.shape == (
                *x.shape[:2],
                1,
            ) and is_modest(x):
                return build.apply("select", build.reshape(flags, small.shape), x, 0.0)
    return None


def _inputs(terms: tuple[Term, ...], result: int, cut: tuple[int, int] | None = None) -> set[int]:
    """Those that the term depends on, but not through one argument of one term."""
    reached = {result}
    for at in range(result, -1, -1):
        if at in reached and isinstance(term := terms[at], Apply):
            reached |= {each for i, each in enumerate(term.arguments) if (at, i) != cut}
    return {term.index for at in reached if isinstance(term := terms[at], Input)}


def _test(terms: tuple[Term, ...], flag: int, side: int) -> Formula:
    """Only the terms that the flag needs. It is negated for a select's second branch."""
    builder, positions = FormulaBuilder(), dict[int, int]()

    def add(at: int) -> int:
        if at not in positions:
            term = terms[at]
            if isinstance(term, Apply):
                term = Apply(term.function, tuple(map(add, term.arguments)))
            positions[at] = builder.add(term)
        return positions[at]

    return builder.formula(builder.add(Apply("not", (add(flag),))) if side else add(flag))
