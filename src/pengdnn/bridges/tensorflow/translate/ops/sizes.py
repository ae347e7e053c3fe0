"""Integer arithmetic on shapes, done on symbols while compiling, so that none is left to run."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable
from math import prod
from typing import Any

import numpy as np

from pengdnn.bridges.tensorflow.translate.ops.call import Call
from pengdnn.bridges.tensorflow.translate.ops.slices import strided_index
from pengdnn.bridges.translation import axis_in, registrar
from pengdnn.ir import Unsupported
from pengdnn.jit.size import Monomial, Shape, Size, as_atom, maximum, minimum, product, terms_of

MOST_ELEMENTS = 64
FOLDERS: dict[str, Callable[[Call], Any]] = {}
folds = registrar(FOLDERS)
SEE_WRAPPING = ("FloorDiv", "FloorMod", "Maximum", "Minimum", "Max", "Min", "Cast")
"""Ops whose result changes if an operand has wrapped. A sum or product ends up the same."""
_SMALL_FACTOR = 16

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "AddV2": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Maximum": np.frompyfunc(maximum, 2, 1),
}


@folds("Shape")
def _shape(call: Call) -> Any:
    return call.shape(0)


@folds("Size")
def _size(call: Call) -> Any:
    return product(call.shape(0))


@folds("Rank")
def _rank(call: Call) -> Any:
    return len(call.shape(0))


@folds("Identity")
def _identity(call: Call) -> Any:
    return call.known(0)


@folds("Cast")
def _cast(call: Call) -> Any:
    numbers = call.known(0)
    if any(
        type(n) in (float, bool) or (isinstance(n, int) and abs(n) >= 2**31) for n in numbers.flat
    ):
        raise Unsupported("not a size")
    return numbers


@folds(*_ARITHMETIC)
def _arithmetic(call: Call) -> Any:
    return _ARITHMETIC[call.node.op](call.known(0), call.known(1))


@folds("Minimum")
def _minimum(call: Call) -> Any:
    """`bincount` clamps its size from both sides, to one number when the user gives it."""

    def least(a: Size, b: Size) -> Size:
        atom = as_atom(b)
        return a if atom and atom.function == "max" and a in atom.arguments else minimum(a, b)

    return np.frompyfunc(least, 2, 1)(call.known(0), call.known(1))


@folds("Neg")
def _negate(call: Call) -> Any:
    return -call.known(0)


@folds("FloorDiv", "FloorMod")
def _floor_divide(call: Call) -> Any:
    if call.number(1) <= 0:
        raise Unsupported("the divisor is not positive")
    call.sizes(0)  # Not negative.
    divide = operator.floordiv if call.node.op == "FloorDiv" else operator.mod
    return divide(call.known(0), call.known(1))


@folds("Prod")
def _product(call: Call) -> Any:
    if call.known(0).ndim != 1 or call.integers(1) not in ([0], [-1]):
        raise Unsupported("not the product of a shape")
    result = product(call.known(0))
    return [result] if call.attr("keep_dims").b else result


@folds("Max", "Min")
def _extreme(call: Call) -> Any:
    sizes = call.known(0)
    if (
        sizes.ndim > 1
        or not sizes.size
        or len(call.integers(1)) != sizes.ndim
        or call.attr("keep_dims").b
    ):
        raise Unsupported("not a size, nor the extreme of a shape")
    return (maximum if call.node.op == "Max" else minimum)(*sizes.flat)


@folds("Pack")
def _pack(call: Call) -> Any:
    return np.stack([call.known(i) for i in range(len(call.node.inputs))], call.attr("axis").i)


@folds("Unpack")
def _unpack(call: Call) -> Any:
    return np.moveaxis(call.known(0), call.attr("axis").i, 0)


@folds("ConcatV2")
def _concat(call: Call) -> Any:
    parts = [call.known(i) for i in range(len(call.node.inputs) - 1)]
    return np.concatenate(parts, call.number(-1))


@folds("GatherV2")
def _gather(call: Call) -> Any:
    sizes, ids = call.known(0), np.array(call.integers(1), int).reshape(call.known(1).shape)
    if (ids < 0).any():
        raise Unsupported("a negative index")
    return np.take(sizes, ids, call.number(2))


@folds("StridedSlice")
def _strided_slice(call: Call) -> Any:
    call.integers(1), call.integers(2)  # NumPy takes no symbolic bound.
    return call.known(0)[strided_index(call)]  # type: ignore[index]


@folds("Slice")
def _slice(call: Call) -> Any:
    sizes, (start,), (length,) = call.known(0), call.integers(1), call.integers(2)
    stop = len(sizes) if length == -1 else start + length
    if not 0 <= start <= stop <= len(sizes):
        raise Unsupported("out of bounds")
    return sizes[start:stop]


@folds("Reshape")
def _reshape(call: Call) -> Any:
    if min(call.integers(1), default=0) < -1:
        raise Unsupported("a size is negative")
    return call.known(0).reshape(call.integers(1))


@folds("ExpandDims")
def _expand_dims(call: Call) -> Any:
    return np.expand_dims(call.known(0), axis_in(call.number(1), call.known(0).ndim + 1))


@folds("Fill")
def _fill(call: Call) -> Any:
    if prod(call.integers(0)) > MOST_ELEMENTS:
        raise Unsupported("not a shape")
    return np.full(call.integers(0), call.number(1))


@folds("Range")
def _range(call: Call) -> Any:
    numbers = range(call.number(0), call.number(1), call.number(2))
    if len(numbers) > MOST_ELEMENTS or (numbers.stop - numbers.start) * numbers.step < 0:
        raise Unsupported("not a list of axes")
    return list(numbers)


def fits_in_a_tensor(size: Size, shapes: Callable[[], Iterable[Shape]]) -> bool:
    """Whether it can overflow int32 only if a tensor of one of these shapes has 2^27 elements."""

    def is_small(atoms: Monomial, factor: int) -> bool:
        if not atoms:
            return factor < 2**30
        if len(atoms) == 1 and factor <= _SMALL_FACTOR:  # Arguments were checked in their turn.
            return True
        counts = (term for shape in shapes() for term in terms_of(product(shape)))
        return any(factor <= n and Counter(atoms) <= Counter(own) for own, n in counts)

    return all(is_small(atoms, abs(factor)) for atoms, factor in terms_of(size))
