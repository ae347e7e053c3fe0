"""Einsum as transposes around one matrix product."""

from collections.abc import Sequence

from pengdnn.ir.builder import Builder, Unsupported
from pengdnn.ir.value import Value
from pengdnn.jit.size import product

_Labelled = tuple[Value, str]


def einsum(build: Builder, equation: str, operands: Sequence[Value]) -> Value:
    sources, _, result = equation.replace(" ", "").partition("->")
    terms = list(zip(operands, sources.split(","), strict=True))
    spans = [x.rank - len(labels) + 3 for x, labels in terms if "..." in labels]
    hidden = "".join(chr(0x100 + i) for i in range(max(spans, default=0)))

    def spelt_out(x: Value, labels: str) -> _Labelled:
        labels = labels.replace("...", hidden[len(hidden) - (x.rank - len(labels) + 3) :])
        if len(set(labels)) != x.rank or len(labels) != x.rank:
            raise Unsupported("a label repeats, or the labels do not fit the rank")
        return x, labels

    terms, result = [spelt_out(*term) for term in terms], result.replace("...", hidden)
    if len(set(result)) < len(result) or not set(hidden) <= set(result):
        raise Unsupported("the result repeats a label, or drops the ellipsis")
    if len(terms) == 1:
        return _arranged(build, _summed(build, terms[0], result), result)
    # Weights go right, to be packed. Failing that, the order follows the result's, to spare a copy.
    a, b = sorted(
        terms, key=lambda t: (t[0].is_static, result[:1] not in t[1], result[-1:] in t[1])
    )
    a, b = _summed(build, a, result + b[1]), _summed(build, b, result + a[1])
    return _arranged(build, _contracted(build, a, b, result, hidden), result)


def _contracted(build: Builder, a: _Labelled, b: _Labelled, result: str, hidden: str) -> _Labelled:
    sizes = dict(zip(b[1], b[0].shape, strict=True)) | dict(zip(a[1], a[0].shape, strict=True))
    agreed = tuple(n if c in hidden else sizes[c] for c, n in zip(b[1], b[0].shape, strict=True))
    b = build.assume(b[0], agreed, "a label's sizes differ"), b[1]

    batch = "".join(c for c in a[1] if c in b[1] and c in result)
    inner = "".join(c for c in a[1] if c not in result)
    rows, columns = (
        "".join(c for c in own if c not in other) for own, other in ((a[1], b[1]), (b[1], a[1]))
    )
    m, k, n = ([sizes[c] for c in labels] for labels in (rows, inner, columns))
    left, right = (
        _arranged(build, a, batch + rows + inner),
        _arranged(build, b, batch + inner + columns),
    )
    left_rows = m if m and not batch else [product(m)]
    left = build.reshape(left, (*left.shape[: len(batch)], *left_rows, product(k)))
    right = build.reshape(right, (*right.shape[: len(batch)], product(k), product(n)))
    both = build.matmul(left, right)
    return build.reshape(both, (*both.shape[: len(batch)], *m, *n)), batch + rows + columns


def _summed(build: Builder, term: _Labelled, needed: str) -> _Labelled:
    x, labels = term
    for axis in reversed(range(x.rank)):
        if labels[axis] not in needed:
            x = build.reshape(build.reduce("sum", x, axis), x.shape[:axis] + x.shape[axis + 1 :])
    return x, "".join(c for c in labels if c in needed)


def _arranged(build: Builder, term: _Labelled, order: str) -> Value:
    return build.transpose(term[0], [term[1].find(c) for c in order])
