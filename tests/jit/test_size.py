"""Symbolic sizes against Python's integers."""

import operator

from hypothesis import given
from hypothesis import strategies as st

from pengdnn.jit import size

SYMBOLS = [size.symbol(name) for name in "abc"]
OPERATIONS = [
    (operator.add, operator.add),
    (operator.mul, operator.mul),
    (size.minimum, min),
    (size.maximum, max),
    (lambda a, b: size.ceil_div(a, b + 1), lambda a, b: -(-a // (b + 1))),
    (lambda a, b: a % (b + 1), lambda a, b: a % (b + 1)),
]
trees = st.recursive(
    st.integers(0, 9) | st.sampled_from(SYMBOLS),
    lambda branch: st.tuples(st.sampled_from(OPERATIONS), branch, branch),
    max_leaves=6,
)


def evaluate(tree, values=None):
    if not isinstance(tree, tuple):
        return tree if values is None or isinstance(tree, int) else values[tree.atom]
    return tree[0][values is not None](*(evaluate(branch, values) for branch in tree[1:]))


@given(trees, st.tuples(*[st.integers(0, 50)] * 3))
def test_substituting_late_equals_computing_early(tree, numbers):
    values = {symbol.atom: n for symbol, n in zip(SYMBOLS, numbers, strict=True)}
    assert size.substitute(evaluate(tree), values) == evaluate(tree, values)


@given(trees, trees)
def test_exact_quotients(a, b):
    a, b = evaluate(a), evaluate(b) + 2
    assert size.exact_quotient(a * b, b) == a
    assert size.exact_quotient(a * b + 1, b) is None
