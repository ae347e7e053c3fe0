"""Turns each sum by row numbers into one lookup over rows, with no sparse tensor in between.

A feature column filters its entries, fills the empty rows, looks up and sums. From the sum, this
goes back through those steps to where the entries came from. A filter becomes a test in the
kernel, and the filling a choice between two results.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from pengdnn import ir
from pengdnn.ir import Graph, Unsupported, Value
from pengdnn.ir.composites.entries import (
    before_selection,
    column,
    is_renaming,
    selector_of,
    uncast,
    whose_first_column,
)
from pengdnn.ir.composites.rows import Arrangement, reshaped_inside
from pengdnn.ir.composites.sparse import is_empty
from pengdnn.ir.late import defined_by
from pengdnn.ir.ops.grids import GridCoordinates, unravelled
from pengdnn.ir.ops.lists import Filling, Totals, TruePositions, Twin
from pengdnn.ir.ops.pooled import Partitioned, PooledLookup
from pengdnn.ir.ops.totals import SegmentSum
from pengdnn.ir.value import with_size
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, product
from pengdnn.kernels.formula import Apply, Formula, Input, Literal
from pengdnn.kernels.lookups.pooled import Filter, Pooling
from pengdnn.passes.patterns import function_of, unexpanded
from pengdnn.passes.readings import look_up_or_hash
from pengdnn.passes.rewriting import Rewriter

_OPERATORS = {
    **{"equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<="},
    **{"greater": ">", "greater_equal": ">="},
}
_CHOICE = Formula((Input(0), Input(1), Input(2), Apply("select", (0, 1, 2))))
_ZERO = Literal.of(0, DType.F32)
_ZERO_OR_ELSE = Formula((Input(0), _ZERO, Input(1), Apply("select", (0, 1, 2))))


def with_pooled_lookups(graph: Graph) -> Graph:
    values = graph.values()
    if not any(isinstance(v.op, SegmentSum | Partitioned | GridCoordinates) for v in values):
        return graph
    build, made = _Pooler(), dict[Value, Value]()
    for value in values:
        new = build.remake(value, [made[operand] for operand in value.operands])
        made[value] = build.improved(new) or new
    graph = replace(graph.remade(made), checks=graph.checks + tuple(build.checks))
    graph = _without_implied_checks(graph)
    for value in graph.values():
        new = build.remake(value, [made[operand] for operand in value.operands])
        made[value] = build.spelled_out(value, new) or new
    return graph.remade(made)


@dataclass(frozen=True)
class _Sum:
    """Vectors with an element for each entry, and what is done with them."""

    op: SegmentSum
    rows: Value
    table: Value | None = None
    ids: Value | None = None
    weights: Value | None = None
    masks: tuple[Value, ...] = ()
    label: str = ""

    def on(self, change: Callable[[Value], Value | None]) -> "_Sum | None":
        vectors = [x for x in (self.rows, self.ids, self.weights, *self.masks) if x]
        new = {x: changed for x in vectors if (changed := change(x))}
        if any(x not in new for x in vectors):
            return None
        ids, weights = (x and new[x] for x in (self.ids, self.weights))
        masks = tuple(new[mask] for mask in self.masks)
        return replace(self, rows=new[self.rows], ids=ids, weights=weights, masks=masks)


class _Pooler(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self._zero_where: set[tuple[Value, Value]] = set()
        """A result, and the flags of rows in which it is known to be zero."""

    def improved(self, value: Value) -> Value | None:
        match value:
            case Value(SegmentSum() as op, (values, rows), DType.F32):
                self.label = op.label
                total = self._pooled(self._terms(_Sum(op, rows, label=op.label), values))
                is_spread = total and total.shape[1] == 1 != product(value.shape[1:])
                if total and is_spread:
                    column_shape = (op.count, *[1] * (value.rank - 1))
                    return self.expand(self.reshape(total, column_shape), value.shape)
                return total and self.reshape(total, value.shape)
            case Value(ir.Map(formula), (flags, otherwise)) if formula == _ZERO_OR_ELSE:
                return self._unless_empty(flags, otherwise)
        return look_up_or_hash(self, value)

    def spelled_out(self, old: Value, new: Value) -> Value | None:
        """What no pooled lookup has taken in."""
        match old:
            case Value(GridCoordinates(grid)):
                return unravelled(self, self.iota(product(grid), DType.I64), grid)
            case Value(ir.Gather(0), (Value(GridCoordinates(grid)), ids)) if selector_of(ids):
                return unravelled(self, new.operands[1], grid)
            case Value(ir.Gather(label=label), (Value(Partitioned()), _)):
                table, ids = new.operands
                ids = self.reshape(ids, (product(ids.shape), 1))
                found = self._lookup(Pooling("sum", 0, None, ()), {ids: None}, table, label)
                return self.reshape(found, new.shape)
        return None

    def _terms(self, total: _Sum, values: Value) -> _Sum:
        """Finds a lookup and a weight in what is summed. Any value is a lookup in itself."""
        count = values.shape[0]
        while isinstance(values.op, ir.Reshape | ir.Assume) and values.operands[0].shape[:1] == (
            count,
        ):
            (values,) = values.operands
        factors: list[tuple[Value | None, Value | None]] = [(values, None), (None, values)]
        if function_of(values) == "mul":
            a, b = values.operands
            factors[1:1] = [(a, b), (b, a)]
        if isinstance(values.op, ir.Gather) and selector_of(values.operands[1]):
            factors.reverse()  # It picks entries, and is no lookup by ids.
        for rows, factor in factors:
            weights = factor and self._one_for_each_entry(factor)
            if factor and not weights:
                continue
            if weights is self.constant(1.0, shape=(count,)):
                weights = None
            match rows:
                case None:
                    return replace(total, weights=weights)
                case Value(ir.Gather(0, label), (table, ids)) if ids.rank == 1:
                    return replace(total, table=table, ids=ids, weights=weights, label=label)
        return replace(total, table=values, ids=self.iota(count, DType.I64))

    def _one_for_each_entry(self, x: Value) -> Value | None:
        if isinstance(x.op, ir.Constant):
            return self.make(ir.Constant(x.op.formula, x.shape[:1]))
        source = unexpanded(x)
        if product(source.shape[1:]) != 1:
            return None
        return self.view(ir.Expand(x.shape[:1]), reshaped_inside(self, source, source.shape[:1]))

    def _pooled(self, total: _Sum) -> Value | None:
        """None if a plain scatter does it better."""
        picked = whose_first_column(total.rows) or uncast(total.rows)
        positions = picked.operands[1] if isinstance(picked.op, ir.Gather) else picked
        match selector_of(positions):
            # An entry that is left out may name a row after the last one.
            case Value(TruePositions(), (mask,)) if not total.op.ends_at_last_entry:
                if before := self._before(total, positions, mask.shape[0], self._as_long_as(mask)):
                    return self._pooled(replace(before, masks=(*before.masks, mask)))
            case Value(Filling(count), (rows,)) if count == total.op.count and not total.masks:
                if result := self._filled(total, positions, rows):
                    return result
        layout = Arrangement.of(self, total.rows, total.op.count, total.op.order == "sorted")
        return (
            self._over(layout, total) if layout.is_known or total.op.order != "skipping" else None
        )

    def _before(
        self, total: _Sum, positions: Value, length: Size, source: Callable[[Value], Value | None]
    ) -> _Sum | None:
        return total.on(lambda x: before_selection(self, x, positions, length, source))

    def _as_long_as(self, mask: Value) -> Callable[[Value], Value | None]:
        def source(x: Value) -> Value | None:
            try:
                return self.assume(
                    x, with_size(x.shape, 0, mask.shape[0]), "entries differ in number"
                )
            except Unsupported:
                return None

        return source

    def _filled(self, total: _Sum, positions: Value, rows: Value) -> Value | None:
        def side(number: int, length: Size) -> _Sum | None:
            def source(x: Value) -> Value | None:
                lengths = [part.shape[0] for part in x.operands] if x.op == ir.Concat(0) else []
                return x.operands[number] if lengths == [rows.shape[0], count] else None

            return self._before(total, positions, length, source)

        count = total.op.count
        own, spare = side(0, rows.shape[0]), side(1, count)
        if not own or not spare or uncast(own.rows) is not rows:
            return None
        result = self._pooled(
            replace(own, op=replace(total.op, order="any", ends_at_last_entry=False))
        )
        emptiness = is_empty(self, rows, count)
        counts = self.improved(emptiness.operands[0])
        assert result and counts
        flags = self.make(emptiness.op, counts)
        numbers = column(self, self.make(GridCoordinates((count, 1))), 0)
        alone = Arrangement.of(self, numbers, count, needs_order=False)
        defaults = self._over(alone, replace(spare, masks=(flags,)))
        self._zero_where.add((result, flags))
        return self.apply("select", self.insert_axis(flags, 1), defaults, result)

    def _unless_empty(self, condition: Value, otherwise: Value) -> Value | None:
        """Zeros in the rows that were filled make the filling needless."""
        flags, made = _row_flags(condition), dict[Value, Value]()
        if flags is None:
            return None

        def is_leaf(x: Value) -> bool:
            is_by_rows = isinstance(x.op, ir.Map | ir.Reshape | ir.Expand)
            return not is_by_rows or x is flags or x.shape[:1] != flags.shape

        for value in ir.in_order([otherwise], is_leaf):
            if is_leaf(value):
                made[value] = value
            elif value.op == ir.Map(_CHOICE) and _row_flags(value.operands[0]) is flags:
                made[value] = made[value.operands[2]]
            else:
                made[value] = self.remake(value, [made[operand] for operand in value.operands])
        result = made[otherwise]
        if (
            result.operands[0] if isinstance(result.op, ir.Reshape) else result,
            flags,
        ) in self._zero_where:
            return result
        return self.make(ir.Map(_ZERO_OR_ELSE), condition, result)

    def _over(self, rows: Arrangement, total: _Sum) -> Value:
        sources: dict[Value, DType | None] = {}

        def position(x: Value) -> int:
            sources.setdefault(arranged := rows.arranged(x), rows.item_type(x))
            return list(sources).index(arranged)

        ids, weights = (None if x is None else position(x) for x in (total.ids, total.weights))
        tests = (t for mask in total.masks for t in _tests(reshaped_inside(self, mask, mask.shape)))
        filters = tuple(dict.fromkeys(Filter(position(x), how, number) for x, how, number in tests))
        if not sources and rows.width is None:
            sources[rows.shape_of_rows()] = DType.I64
        elif not sources:
            position(self.constant(True, DType.BOOL, total.rows.shape))
        mode = "sum" if rows.width == 1 else total.op.mode
        return self._lookup(Pooling(mode, ids, weights, filters), sources, total.table, total.label)

    def _lookup(
        self, pooling: Pooling, sources: dict[Value, DType | None], table: Value | None, label: str
    ) -> Value:
        parts, is_interleaved = [table] if table else [], False
        if table and isinstance(table.op, Partitioned):
            parts, is_interleaved = list(table.operands), table.op.is_interleaved
        matrices = (self.reshape(x, (x.shape[0], product(x.shape[1:]))) for x in parts)
        op = PooledLookup(pooling, tuple(sources.values()), is_interleaved, label)
        return self.make(op, *sources, *matrices)


def _row_flags(condition: Value) -> Value | None:
    """The vector, if the condition is one flag for each row."""
    column = unexpanded(condition)
    if column.shape[:1] != condition.shape[:1] or product(column.shape[1:]) != 1:
        return None
    flags = column.operands[0] if isinstance(column.op, ir.Reshape) else column
    return flags if flags.rank == 1 else None


def _tests(mask: Value) -> list[tuple[Value, str, float]]:
    """Comparisons with a number, which all hold just where the mask is true."""
    match mask:
        case _ if is_renaming(mask):
            return _tests(mask.operands[0])
        case Value(ir.Constant(Formula((Literal() as flag,)))) if flag.value:
            return []
        case Value(ir.Map(Formula((*terms, Apply("and")))), operands) if all(
            isinstance(term, Input) or (isinstance(term, Literal) and term.value) for term in terms
        ):
            return [test for operand in operands for test in _tests(operand)]
        case Value(ir.Map(Formula((Input(), Literal() as number, Apply(name, (0, 1))))), (x,)) if (
            name in _OPERATORS
        ):
            return [(x, _OPERATORS[name], number.value)]
    return [(mask, "!=", 0)]


def _without_implied_checks(graph: Graph) -> Graph:
    """Lists that are compared row by row need no comparison of their totals."""
    totals = {}
    for measure in graph.measures:
        if isinstance(measure.operands[0].op, Totals) and (atom := defined_by(measure)):
            totals[measure.operands[0].operands[0]] = atom.size
    twins = (value.operands for value in graph.values() if isinstance(value.op, Twin))
    implied = {frozenset(map(totals.get, pair)) for pair in twins}
    checks = (c for c in graph.checks if frozenset((c.actual, c.expected)) not in implied)
    return replace(graph, checks=tuple(checks))
