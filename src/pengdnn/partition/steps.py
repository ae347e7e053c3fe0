"""Finds the nodes whose last bits decide a step: a floor, a comparison, a bucket, an argmax.

They are the step's ancestors back to an input or a sum. Such a node fuses only if we compute the
very bits that the host does. docs/numerics.md has the contract.
"""

from collections.abc import Callable, Container, Iterable

from pengdnn import ir
from pengdnn.ir import Value
from pengdnn.kernels.formula import FUNCTIONS, Apply
from pengdnn.kernels.function import Bits
from pengdnn.partition.walks import N, reached

OTHER_BITS = "it leads to a floor, a comparison or the like, and our last bits could differ"


def before_steps(
    steps: Iterable[N],
    float_operands: Callable[[N], Iterable[N]],
    is_sum: Callable[[N], bool],
    ends: Iterable[N] = (),
) -> set[N]:
    """The nodes that lead to one of `steps`. Those in `ends` lead to a step in another graph.

    A chain stops at a sum, as a host does not promise the order of its terms.
    """

    def sources(node: N) -> Iterable[N]:
        return () if is_sum(node) else float_operands(node)

    return set(reached([*(node for step in steps for node in sources(step)), *ends], sources))


def has_the_hosts_bits(results: Iterable[Value], operands: Container[Value]) -> bool:
    """Whether an op rounds at most once, which any host does the same way.

    With more roundings, a host may order or fuse them otherwise.
    """
    roundings = 0
    for value in ir.in_order(results, operands.__contains__):
        if value in operands or not value.dtype.is_float:
            continue
        if value.op.IS_APPROXIMATE:
            return False
        terms = value.op.formula.terms if isinstance(value.op, ir.Map) else ()
        bits = [FUNCTIONS[term.function].bits for term in terms if isinstance(term, Apply)]
        if Bits.APPROXIMATE in bits:
            return False
        roundings += bits.count(Bits.ROUNDED)
    return roundings < 2
