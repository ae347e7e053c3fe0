"""Finds attention: a product of two values, some work on each score, and another product."""

from collections import Counter
from collections.abc import Sequence
from functools import partial, reduce
from math import inf

from pengdnn import ir
from pengdnn.ir import Value
from pengdnn.ir.matching import broadcast_source, call_of, moves_unit_axes
from pengdnn.ir.ops.sequences import Attention
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import product, typical
from pengdnn.kernels.formula import Formula, FormulaBuilder, Input
from pengdnn.kernels.sequences.attention import Weighting
from pengdnn.passes.rewriting import Rewriter
from pengdnn.passes.visibility import Visibility

# Vectors run along the queries, so fewer would leave most lanes idle.
_LEAST_QUERIES = 6
# A deeper head is a large product, whose tiles and cache blocks the GEMM chooses better.
_MOST_DEPTH = 256
# Masks are computed again for each score if each function is this cheap, and so many deep.
_MOST_INLINED_INSTRUCTIONS, _MOST_INLINED_DEPTH = 2, 8


def as_attention(build: Rewriter, value: Value) -> Value | None:
    if value.op != ir.MatMul() or value.operands[1].is_static:
        return None
    weights, values = value.operands
    if _keeps_matrices(weights) and build.has_one_use(weights):
        (weights,) = weights.operands
    weights, hidden_check = _before_zeroing(weights)
    terms = ir.in_order([weights], lambda x: not isinstance(x.op, ir.Map | ir.Softmax))
    scores = next(filter(_is_product, terms), None)
    if scores is None or scores is weights or values.rank != value.rank:
        return None
    path = [scores]
    for term in terms:
        path += [term] if set(path).intersection(term.operands) else []
    uses = Counter([weights, *(x for each in (*path, *hidden_check) for x in each.operands)])
    softmaxes = [x for x in path if isinstance(x.op, ir.Softmax)]
    if any(build.uses[x] != uses[x] for x in path) or len(softmaxes) > 1:
        return None
    if softmaxes and not _is_linear_in(weights, softmaxes[0], path):
        return None

    queries, keys = (scores.operands[0] if _keeps_matrices(scores) else scores).operands
    depths, lead = (queries.shape[-1], values.shape[-1]), scores.shape[:-2]
    if not all(isinstance(depth, int) and 0 < depth <= _MOST_DEPTH for depth in depths):
        return None
    if typical(scores.shape[-2]) < _LEAST_QUERIES or keys.rank != queries.rank:
        return None
    matrices = [build.reshape(x, lead + x.shape[-2:]) for x in (queries, keys, values)]
    if any(x.dtype is not DType.F32 for x in matrices):
        return None
    matrices[1] = build.swap_last(matrices[1])
    op, operands = _Weigher(build, path).op(next(iter(softmaxes), None), bool(hidden_check))
    return build.reshape(build.make(op, *matrices, *operands), value.shape)


def _keeps_matrices(x: Value) -> bool:
    return isinstance(x.op, ir.Reshape) and x.shape[-2:] == x.operands[0].shape[-2:]


def _is_product(x: Value) -> bool:
    x = x.operands[0] if _keeps_matrices(x) else x
    return x.op == ir.MatMul() and not x.operands[1].is_static


def _before_zeroing(weights: Value) -> tuple[Value, list[Value]]:
    """Looks through `safe_softmax`. It also gives the reduction by which that reads the scores."""
    match call_of(weights):
        case "select", [Value(ir.Expand(), (flags,)), 0, Value(ir.Softmax(axis), (x,)) as softmax]:
            match call_of(flags):
                case "equal", [Value(op, operands) as peak, bound] if bound == -inf and (
                    (op, operands) == (ir.Reduce("max", axis), (x,))
                ):
                    return softmax, [peak]
    return weights, []


def _is_linear_in(weights: Value, softmax: Value, path: Sequence[Value]) -> bool:
    """The kernel divides by the softmax's total last of all."""
    while weights is not softmax:
        function, arguments = call_of(weights)
        inner = [x for x in arguments if isinstance(x, Value) and x in path]
        if function != "mul" or len(inner) != 1:
            return False
        (weights,) = inner
    return softmax.op == ir.Softmax(softmax.rank - 1)


class _Weigher:
    """Spells the work on the scores as formulas of broadcast operands, so no mask is stored."""

    def __init__(self, build: Rewriter, path: Sequence[Value]) -> None:
        self._build, self._path = build, path
        self._spread: dict[Value, Value] = {path[0]: path[0]}
        for value in path[1:]:
            operands = (self._spread.get(x) or self._inlined(x) for x in value.operands)
            self._spread[value] = build.make(value.op, *operands)
        self._operands: dict[Value, int] = {}

    def op(self, softmax: Value | None, zero_if_hidden: bool) -> tuple[Attention, list[Value]]:
        build, scores, weights = self._build, self._path[0], self._spread[self._path[-1]]
        masks, after = Visibility(build, {self._spread[x] for x in self._path}), None
        if softmax:
            middle = self._spread[softmax]
            after = None if middle is weights else self._formula(weights, middle)
            (weights,) = middle.operands
        (masks.read_scores if softmax else masks.read_weights)(weights)
        every = reduce(partial(build.apply, "and"), masks.tests) if masks.tests else None
        is_visible = self._formula(every, scores) if every else None
        score = self._formula(weights, scores)
        weighting = Weighting(score, bool(softmax), after, is_visible, zero_if_hidden)
        axis, reach = masks.reach(bool(softmax)) or (None, None)
        is_causal = masks.is_causal and (not softmax or masks.hides_by_order_alone)
        operands = [*map(self._laid_out, self._operands), *filter(None, [reach])]
        return Attention(weighting, is_causal, axis), operands

    def _inlined(self, x: Value, depth: int = 0) -> Value:
        """The same, with its broadcasts moved before the cheap functions that it is made of."""
        build, views, source = self._build, [], x
        while isinstance(source.op, ir.Expand) or moves_unit_axes(source):
            views.append(source.op)
            (source,) = source.operands
        op = source.op
        is_cheap = isinstance(op, ir.Map) and op.formula.instructions <= _MOST_INLINED_INSTRUCTIONS
        if not is_cheap or depth == _MOST_INLINED_DEPTH:
            small = broadcast_source(build, x)
            # A view keeps a costly function from being taken for part of the formula.
            return build.make(ir.Expand(x.shape), small)
        if isinstance(op, ir.Constant):
            return build.make(ir.Constant(op.formula, x.shape))
        if x not in self._spread:
            operands = []
            for operand in source.operands:
                for view in reversed(views):
                    assert isinstance(view, ir.ViewOp)
                    operand = build.view(view, operand)
                operands.append(self._inlined(operand, depth + 1))
            self._spread[x] = build.make(op, *operands)
        return self._spread[x]

    def _formula(self, result: Value, own: Value) -> Formula:
        terms, positions = FormulaBuilder(), dict[Value, int]()
        for x in ir.in_order([result], lambda x: x is own or not isinstance(x.op, ir.Map)):
            if x is own:
                positions[x] = terms.add(Input(0))
            elif isinstance(x.op, ir.Map):
                inputs = [positions[operand] for operand in x.operands]
                positions[x] = terms.inline(x.op.formula, inputs.__getitem__)
            else:
                positions[x] = terms.add(
                    Input(self._operands.setdefault(x, len(self._operands)) + 1)
                )
        return terms.formula(positions[result])

    def _laid_out(self, operand: Value) -> Value:
        """A matrix that heads share is turned once, as the kernel reads down its columns."""
        build, (small,) = self._build, operand.operands
        is_shared = typical(product(small.shape)) < typical(product(operand.shape))
        if is_shared and 1 not in small.shape[-2:]:
            small = build.swap_last(build.copy(build.swap_last(small)))
        return build.view(ir.Expand(operand.shape), small)
