"""Tries to translate every served node, to learn its shapes and what can be done with it."""

from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from math import prod
from typing import Any

import numpy as np
import tensorflow as tf

from pengdnn import ir
from pengdnn.bridges.tensorflow.model.body import ARGUMENT, CALLS, Node, Tensor
from pengdnn.bridges.tensorflow.model.scopes import Scope
from pengdnn.bridges.tensorflow.model.variables import VARIABLES
from pengdnn.bridges.tensorflow.op_library import OP_NAME
from pengdnn.bridges.tensorflow.translate.chains import is_sum
from pengdnn.bridges.tensorflow.translate.ops import DTYPES, FOLDERS, KEEP_BITS, TRANSLATORS, Call
from pengdnn.bridges.tensorflow.translate.ops.call import Known, Tensors, our_dtype
from pengdnn.bridges.tensorflow.translate.ops.sizes import (
    MOST_ELEMENTS,
    SEE_WRAPPING,
    fits_in_a_tensor,
)
from pengdnn.ir import Builder, Unsupported, Value
from pengdnn.ir.builder import is_constant
from pengdnn.ir.ops.numbers import listed
from pengdnn.jit.dtypes import BYTES, HALVES
from pengdnn.jit.size import Atom, Poly, Shape, symbol, terms_of
from pengdnn.partition.roles import Role, Verdicts
from pengdnn.partition.steps import OTHER_BITS, has_the_hosts_bits

SOURCES = (ARGUMENT, "Placeholder", "Const", *VARIABLES)
# Elementwise, and often on strings. Knowing their shapes keeps the batch one symbol across them.
SHAPE_KEEPING = (
    *("Equal", "NotEqual", "AsString", "StringLower", "LookupTableFindV2"),
    *("StringToHashBucket", "StringToHashBucketFast", "StringToHashBucketStrong"),
)
# One rounding would do for these, but TensorFlow's kernels may take a shortcut.
_APPROXIMATED = ("Reciprocal", "Inv", "Pow")


class Analysis(Verdicts[str]):
    def __init__(
        self, scope: Scope, exact: Container[str] = (), left: Mapping[str, str] | None = None
    ) -> None:
        """The nodes in `exact` lead to a step. Those in `left` stay, for the reason given."""
        super().__init__()
        self.exact, self._left = exact, left or {}
        self.scope, self.nodes = scope, scope.body.nodes
        self.build = Builder()
        self.values: dict[Tensor, Value] = {}
        self.origins: dict[Atom, Tensor] = {}
        """The host's tensor that each symbol is a size of."""
        self.folded: dict[Tensor, Known] = {}
        self.shapes: dict[Tensor, Shape] = {}
        """The shapes of the tensors that TensorFlow computes."""
        self._read = {t for node in scope.served() for t in node.inputs} | set(scope.results)

    def visit(self, node: Node) -> None:
        """Call it after visiting the node's predecessors."""
        is_refused = not self.judge(node.name, lambda: self._examine(node))
        if is_refused and node.op in SHAPE_KEEPING and node.name not in self.scope.fed:
            with suppress(Unsupported):
                self._keep_shape(node)

    def set_shape(self, tensor: Tensor, shape: Shape) -> None:
        """Leaves the tensor to TensorFlow with this shape, even if it was translated."""
        self.values.pop(tensor, None)
        self.roles[tensor.node], self.shapes[tensor] = Role.HOST, shape

    def known(self, tensor: Tensor) -> Known | None:
        if tensor not in self.folded:
            node = self.nodes[tensor.node]
            source = self.scope.source(node)
            if source.op != "Const" or not self.scope.is_weight(node):
                return None
            proto = source.attr("value").tensor
            if (
                proto.dtype not in DTYPES
                or prod(d.size for d in proto.tensor_shape.dim) > MOST_ELEMENTS
            ):
                return None
            self.folded[tensor] = np.array(tf.make_ndarray(proto).tolist(), object)
        return self.folded[tensor]

    def shape(self, tensor: Tensor) -> Shape:
        if tensor in self.values:
            return self.values[tensor].shape
        if tensor in self.folded:
            return self.folded[tensor].shape
        if tensor not in self.shapes:
            declared = self._declared_shape(tensor)
            if declared is None or declared.unknown_rank:
                raise Unsupported("an input's rank is unknown")
            sizes = [d.size if d.size >= 0 else self._fresh_size(tensor) for d in declared.dim]
            self.shapes[tensor] = tuple(sizes)
        return self.shapes[tensor]

    def value(self, tensor: Tensor) -> Value:
        if tensor not in self.values:
            self.values[tensor] = self.outside_value(self.build, tensor, str(tensor))
        return self.values[tensor]

    def outside_value(self, build: Builder, tensor: Tensor, name: str) -> Value:
        """A tensor that `build`'s graph does not compute: a literal, or else an input."""
        node, known = self.nodes[tensor.node], self.known(tensor)
        dtype = our_dtype(self.element_type(tensor))
        if known is not None:
            if node.op == "Range" and list(known) == list(range(len(known))):
                return build.iota(len(known), dtype)
            if len(set(map(repr, known.flat))) == 1 and isinstance(known.flat[0], int | float):
                return build.constant(known.flat[0], dtype, known.shape)
            if self.roles[node.name] is Role.FREE:
                return build.reshape(listed(build, tuple(known.flat), dtype), known.shape)
        return build.input(name, dtype, self.shape(tensor), self.scope.is_weight(node))

    def element_type(self, tensor: Tensor) -> int:
        """For a variable's handle, the type of what it holds."""
        node = self.nodes[tensor.node]
        source = self.scope.source(node)
        dtype: int = (
            source.attr("dtype").type
            if source.op == "VarHandleOp"
            else node.ports[tensor.port].dtype
        )
        return dtype

    def _declared_shape(self, tensor: Tensor) -> Any:
        node = self.nodes[tensor.node]
        source = self.scope.source(node)
        if source.op in ("VarHandleOp", "Const"):
            return source.declared_shape(0)
        return (
            None
            if node.ports[tensor.port].dtype == tf.resource
            else node.declared_shape(tensor.port)
        )

    def _fresh_size(self, tensor: Tensor) -> Any:
        size = symbol(f"s{len(self.origins)}")
        self.origins[size.atom] = tensor
        return size

    def _keep_shape(self, node: Node) -> None:
        operands = node.inputs[node.op == "LookupTableFindV2" :]
        first, *others = sorted(map(self.shape, operands), key=len, reverse=True)
        if not any(others):
            self.shapes[Tensor(node.name)] = first

    def _examine(self, node: Node) -> Role:
        if node.op in SOURCES:
            return Role.HOST
        self._check_eligible(node)
        if node.op in FOLDERS and not node.controls and self._fold(node):
            return Role.FREE
        if node.op not in TRANSLATORS:
            raise Unsupported("its inputs are not known while compiling")
        results = translate(node, self, self.exact)
        if reason := self._left.get(node.name) or self._doubt_about_bits(node, results):
            # The node stays, but its shapes are kept so that the batch remains one symbol.
            self.shapes |= {Tensor(node.name, port): x.shape for port, x in enumerate(results)}
            raise Unsupported(reason)
        if any(
            Tensor(node.name, port) in self._read for port in range(len(results), len(node.ports))
        ):
            raise Unsupported("an output without a kernel is used")
        is_free = not node.controls and all(self._is_free(value, node) for value in results)
        self.values |= {Tensor(node.name, port): value for port, value in enumerate(results)}
        return Role.FREE if is_free else Role.FUSIBLE

    def _doubt_about_bits(self, node: Node, results: Sequence[Value]) -> str | None:
        if node.name not in self.exact or is_sum(node):
            return None
        operands = {self.values[tensor] for tensor in node.inputs if tensor in self.values}
        is_alike = node.op not in _APPROXIMATED and has_the_hosts_bits(results, operands)
        return None if is_alike else OTHER_BITS

    def _check_eligible(self, node: Node) -> None:
        if node.op in CALLS:
            raise Unsupported("it calls a function that must stay whole")
        if node.op == OP_NAME:
            raise Unsupported("it is fused already")
        if node.op not in TRANSLATORS and node.op not in FOLDERS:
            raise Unsupported("there is no kernel for this op")
        if node.name in self.scope.fed:
            raise Unsupported("a signature feeds it")
        has_public_ports = len(node.ports) > 1 and not self.scope.body.function
        if has_public_ports and any(tensor.node == node.name for tensor in self.scope.results):
            raise Unsupported("a signature names one of its several outputs")
        if tf.DeviceSpec.from_string(node.proto.device).device_type not in (None, "CPU"):
            raise Unsupported("it is placed on another device")
        types = [port.dtype for port in node.ports[:1]] + list(map(self.element_type, node.inputs))
        narrow = [dtype for dtype in types if DTYPES.get(dtype) in BYTES + HALVES]
        if narrow and node.op in TRANSLATORS and node.op not in KEEP_BITS:
            raise Unsupported(f"only TensorFlow does arithmetic on {tf.as_dtype(narrow[0]).name}")
        our_dtype(node.ports[0].dtype)

    def _fold(self, node: Node) -> bool:
        call = Call(node, self)
        if not call.dtype.is_integer:
            return False
        try:
            result = np.array(FOLDERS[node.op](call), object)
            call.check_attributes()
        except (ValueError, IndexError):  # Unsupported, or what NumPy and TensorFlow both reject.
            return False
        if self._may_wrap(call, result):
            return False
        for port, part in enumerate(result if node.op == "Unpack" else [result]):
            self.folded[Tensor(node.name, port)] = np.array(part, object)
        return True

    def _may_wrap(self, call: Call, result: Known) -> bool:
        """TensorFlow's integers wrap, and sizes do not. A kernel then does the arithmetic."""
        limit = 2 ** (8 * call.dtype.itemsize - 1)
        factors = (factor for size in result.flat for _, factor in terms_of(size))
        if not all(-limit <= factor < limit for factor in factors):
            return True
        if call.node.op not in SEE_WRAPPING:
            return False
        operands = (known for known in map(self.known, call.node.inputs) if known is not None)
        sizes = {size for known in operands for size in known.flat if isinstance(size, Poly)}
        return not all(fits_in_a_tensor(size, self._shapes_so_far) for size in sizes)

    def _shapes_so_far(self) -> Iterator[Shape]:
        """The latest first, since a size was nearly always read off a recent tensor."""
        computed = (value.shape for value in reversed(self.values.values()))
        for pair in zip_longest(computed, reversed(self.shapes.values()), fillvalue=()):
            yield from pair

    def _is_free(self, value: Value, node: Node) -> bool:
        if is_constant(value):
            return True
        reads_region = any(
            self.roles[t.node] is Role.FUSIBLE and t in self.values for t in node.inputs
        )
        return not reads_region and (value.is_static or isinstance(value.root.op, ir.Input))


def translate(node: Node, tensors: Tensors, exact: Container[str] = ()) -> Sequence[Value]:
    call = Call(node, tensors)
    with tensors.build.operation(f"{node.op} {node.name!r}", is_exact=node.name in exact):
        results = TRANSLATORS[node.op](call)
    call.check_attributes()
    return [results] if isinstance(results, Value) else results
