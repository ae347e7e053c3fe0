"""Tries to translate every served node, to learn its shapes and what can be done with it."""

from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from math import prod
from typing import Any, Protocol

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from pengdnn import ir
from pengdnn.bridges.tensorflow.model.body import ARGUMENT, CALLS, CHECKS, Node, Tensor
from pengdnn.bridges.tensorflow.model.clusters import LOOP
from pengdnn.bridges.tensorflow.model.scopes import Scope
from pengdnn.bridges.tensorflow.model.variables import VARIABLES
from pengdnn.bridges.tensorflow.op_library import OP_NAME
from pengdnn.bridges.tensorflow.translate.chains import is_sum
from pengdnn.bridges.tensorflow.translate.edges import clear_of, edges_ahead
from pengdnn.bridges.tensorflow.translate.late import dense_shapes, measured, sizes_in
from pengdnn.bridges.tensorflow.translate.nested import NESTED
from pengdnn.bridges.tensorflow.translate.ops import (
    DTYPES,
    FOLDERS,
    KEEP_BITS,
    TAKE_STRINGS,
    TRANSLATORS,
    Call,
)
from pengdnn.bridges.tensorflow.translate.ops.call import Known, Tensors, our_dtype
from pengdnn.bridges.tensorflow.translate.ops.sizes import (
    MOST_ELEMENTS,
    SEE_WRAPPING,
    fits_in_a_tensor,
)
from pengdnn.ir import Builder, Unsupported, Value
from pengdnn.ir.builder import is_constant
from pengdnn.ir.ops.numbers import listed
from pengdnn.ir.ops.text import Texts
from pengdnn.jit.dtypes import BYTES, HALVES, DType
from pengdnn.jit.size import Atom, Poly, Shape, product, symbol, terms_of, typical
from pengdnn.partition.roles import Role, Verdicts
from pengdnn.partition.steps import OTHER_BITS, has_the_hosts_bits

SOURCES = (ARGUMENT, "Placeholder", "Const", *VARIABLES)
# Elementwise, and often on strings. Knowing their shapes keeps the batch one symbol across them.
SHAPE_KEEPING = (
    *("Equal", "NotEqual", "AsString", "StringLower", "LookupTableFindV2"),
    *("StringToHashBucket", "StringToHashBucketFast", "StringToHashBucketStrong"),
)
_TAKE_TABLES = ("Identity", "ReadVariableOp", "Gather", "GatherV2", "ResourceGather")
# One rounding would do for these, but TensorFlow's kernels may take a shortcut.
_APPROXIMATED = ("Reciprocal", "Inv", "Pow")


class Within(Tensors, Protocol):
    def given_shape(self, tensor: Tensor) -> Shape:
        """Of a tensor that becomes an input."""


class Analysis(Verdicts[str]):
    def __init__(
        self,
        scope: Scope,
        exact: Container[str] = (),
        left: Mapping[str, str] | None = None,
        has_host: bool = True,
    ) -> None:
        """The nodes in `exact` lead to a step. Those in `left` stay, for the reason given."""
        super().__init__(has_host)
        self.exact, self._left = exact, left or {}
        self.scope, self.nodes = scope, scope.body.nodes
        self.build = Builder()
        self._edges = edges_ahead(scope, exact) if exact and has_host else {}
        self.values: dict[Tensor, Value] = {}
        self.origins: dict[Atom, Tensor] = {}
        """The host's tensor that each symbol is a size of."""
        self.folded: dict[Tensor, Known] = {}
        self.shapes: dict[Tensor, Shape] = {}
        """The shapes of the tensors that TensorFlow computes."""
        self.waiting_sizes: set[str] = set()
        """Nodes that fold, but are not free, since they wait for an assertion."""
        self._dense_shapes = dense_shapes(scope.served())
        self._read = {t for node in scope.served() for t in node.inputs} | set(scope.results)

    def visit(self, node: Node) -> None:
        """Call it after visiting the node's predecessors."""
        is_refused = not self.judge(node.name, lambda: self._examine(node))
        if is_refused and node.op in SHAPE_KEEPING and node.name not in self.scope.fed:
            with suppress(Unsupported):
                self._keep_shape(node)
        for tensor in (Tensor(node.name, port) for port in range(len(node.ports))):
            if tensor in self._dense_shapes and self.known(tensor) is None:
                with suppress(Unsupported):
                    self._measure(tensor)

    def translate(self, node: Node, within: Tensors) -> Sequence[Value]:
        call, build = Call(node, within), within.build
        with build.operation(f"{node.op} {node.name!r}", is_exact=node.name in self.exact):
            if node.op in NESTED:
                return NESTED[node.op](call, self.scope.library)
            results: Value | Sequence[Value] = TRANSLATORS[node.op](call)
            if isinstance(results, Value):
                results = [clear_of(build, results, self._edges.get(node.name, ()))]
        call.check_attributes()
        return results

    def known(self, tensor: Tensor) -> Known | None:
        if tensor not in self.folded:
            node = self.nodes[tensor.node]
            source = self.scope.source(node)
            if source.op != "Const" or not self.scope.is_weight(node):
                return None
            proto = source.attr("value").tensor
            if (
                DTYPES.get(proto.dtype, DType.STRING) is DType.STRING
                or prod(d.size for d in proto.tensor_shape.dim) > MOST_ELEMENTS
            ):
                return None
            self.folded[tensor] = np.array(tf.make_ndarray(proto).tolist(), object)
        return self.folded[tensor]

    def constant(self, tensor: Tensor) -> NDArray[Any] | None:
        node = self.nodes[tensor.node]
        source = self.scope.source(node)
        if source.op == "Const" and self.scope.is_weight(node):
            return np.asarray(tf.make_ndarray(source.attr("value").tensor))
        if node.op in ("Identity", "Reshape") and node.name not in self.scope.fed:
            inner = self.constant(node.inputs[0]) if self.roles[node.name] is Role.FREE else None
            return None if inner is None else inner.reshape(self.shape(tensor))  # type: ignore[arg-type]
        return None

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
            self.values[tensor] = self.outside_value(self, tensor, str(tensor))
        return self.values[tensor]

    def outside_value(self, within: "Within", tensor: Tensor, name: str) -> Value:
        """A tensor that `within`'s graph does not compute: a literal, or else an input."""
        build, node = within.build, self.nodes[tensor.node]
        is_weight, known = self.scope.is_weight(node), self.known(tensor)
        if is_weight and self.scope.source(node).op == "HashTableV2":
            return build.input(name, DType.VOCABULARY, (), is_weight)
        dtype = our_dtype(self.element_type(tensor))
        if is_weight and dtype is DType.STRING:
            if (texts := self._few_texts(tensor)) is not None:
                return build.make(Texts(tuple(texts.flat), texts.shape))
            dtype = DType.STRING_TABLE
        if known is not None:
            if node.op == "Range" and list(known) == list(range(len(known))):
                return build.iota(len(known), dtype)
            if len(set(map(repr, known.flat))) == 1 and isinstance(known.flat[0], int | float):
                return build.constant(known.flat[0], dtype, known.shape)
            if self.only_folds(node.name) and (own := within.known(tensor)) is not None:
                return build.reshape(listed(build, tuple(own.flat), dtype), known.shape)
        return build.input(name, dtype, within.given_shape(tensor), is_weight)

    def given_shape(self, tensor: Tensor) -> Shape:
        return self.shape(tensor)

    def only_folds(self, name: str) -> bool:
        is_free = self.roles[name] is Role.FREE or name in self.waiting_sizes
        return is_free and Tensor(name) in self.folded and self.nodes[name].op in FOLDERS

    def _few_texts(self, tensor: Tensor) -> NDArray[Any] | None:
        """A run takes a handle to each of a program's own strings, however few it reads."""
        is_few = typical(product(self.shape(tensor))) <= MOST_ELEMENTS
        return self.constant(tensor) if is_few else None

    def _measure(self, tensor: Tensor) -> None:
        numbers = self.value(tensor)
        if numbers.rank == 1 and numbers.shape[0] in range(1, MOST_ELEMENTS):
            self.folded[tensor] = measured(self.build, numbers)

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
        is_ready = all(self._is_fused_assertion(name) for name in node.controls)
        if node.op in FOLDERS and is_ready and self._fold(node):
            self.waiting_sizes.update([node.name] if node.controls else [])
            return Role.FUSIBLE if node.controls else Role.FREE
        if node.op not in TRANSLATORS and node.op not in NESTED:
            raise Unsupported("its inputs are not known while compiling")
        results = self.translate(node, self)
        operands = (self.values[tensor] for tensor in node.inputs if tensor in self.values)
        if node.op not in _TAKE_TABLES and any(x.dtype is DType.STRING_TABLE for x in operands):
            raise Unsupported(
                f"a variable of strings, or over {MOST_ELEMENTS}, can only be looked up"
            )
        reason = self._left.get(node.name) or self._doubt_about_bits(node, results)
        if reason and self.leaves_in_doubt(node.name):
            # The node stays, but its shapes are kept so that the batch remains one symbol.
            self.shapes |= {Tensor(node.name, port): x.shape for port, x in enumerate(results)}
            raise Unsupported(reason)
        if any(
            Tensor(node.name, port) in self._read for port in range(len(results), len(node.ports))
        ):
            raise Unsupported("an output without a kernel is used")
        is_free = not node.controls and all(self._is_free(value, node) for value in results)
        is_free &= node.op not in NESTED
        if not is_free and any(value.dtype is DType.STRING_TABLE for value in results):
            raise Unsupported("it waits for an effect")
        for port, value in enumerate(results):
            self.values[Tensor(node.name, port)] = value
            if (sizes := sizes_in(value, node, self)) is not None:
                self.folded[Tensor(node.name, port)], is_free = sizes, False
        return Role.FREE if is_free and results else Role.FUSIBLE

    def _is_fused_assertion(self, name: str) -> bool:
        return self.nodes[name].op in (*CHECKS, LOOP) and self.roles.get(name) is Role.FUSIBLE

    def _doubt_about_bits(self, node: Node, results: Sequence[Value]) -> str | None:
        if node.name not in self.exact or is_sum(node) or node.name in self._edges:
            return None
        operands = {self.values[tensor] for tensor in node.inputs if tensor in self.values}
        is_alike = node.op not in _APPROXIMATED and has_the_hosts_bits(results, operands)
        return None if is_alike else OTHER_BITS

    def _check_eligible(self, node: Node) -> None:
        if node.op in CALLS:
            raise Unsupported("it calls a function that must stay whole")
        if node.op == OP_NAME:
            raise Unsupported("it is fused already")
        if node.op not in TRANSLATORS and node.op not in FOLDERS and node.op not in NESTED:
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
        if tf.string in types and node.op in TRANSLATORS and node.op not in TAKE_STRINGS:
            raise Unsupported("there is no kernel for string")
        if tf.resource in types and not node.op.startswith("LookupTable"):
            raise Unsupported("there is no kernel for resource")
        for port in node.ports[:1]:
            our_dtype(port.dtype)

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
        if is_constant(value) or isinstance(value.root.op, Texts):
            return True
        reads_region = any(
            self.roles[t.node] is Role.FUSIBLE and t in self.values for t in node.inputs
        )
        return not reads_region and (value.is_static or isinstance(value.root.op, ir.Input))
