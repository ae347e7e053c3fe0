"""Works out from an attention's masks, however they are spelled, which keys a query can see."""

from collections.abc import Container
from dataclasses import dataclass, field

from pengdnn import ir
from pengdnn.ir import Builder, Value
from pengdnn.ir.composites.masks import length_of
from pengdnn.ir.matching import Argument, broadcast_source, call_of, number_of
from pengdnn.ir.ops.numbers import scalar
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape
from pengdnn.kernels.sequences.attention import HIDDEN, SURELY_SEEN

# For `a function b`: the most by which a can be above b, and b above a, if it holds.
_BOUNDS = {
    "less": (-1, None),
    "less_equal": (0, None),
    "greater": (None, -1),
    "greater_equal": (None, 0),
}
_OPPOSITES = {"less": "greater_equal", "less_equal": "greater"}
_OPPOSITES |= {b: a for a, b in _OPPOSITES.items()}


@dataclass
class Visibility:
    """All values have the shape of the scores."""

    build: Builder
    path: Container[Value]
    """Those that depend on the product of queries and keys."""
    tests: list[Value] = field(default_factory=list)
    """A key is hidden from a query unless all of them hold."""
    is_causal: bool = False
    is_plain: bool = True
    """Nothing else can hide a key than its own flags, or its coming after the query."""
    _of_keys: list[tuple[Value, Value]] = field(default_factory=list)
    """A test that is the same for all queries, and one that makes sure of a key."""

    @property
    def hides_by_order_alone(self) -> bool:
        return self.is_plain and not self._of_keys

    def read_scores(self, x: Argument) -> None:
        """Of a softmax."""
        match call_of(x):
            case "select", [Value() as flags, then, otherwise] if _hides(then) or _hides(otherwise):
                self._require(flags, _hides(otherwise))
                self.read_scores(then if _hides(otherwise) else otherwise)
            case "add", [a, b] if (a in self.path) != (b in self.path):
                self._read_penalty(b if a in self.path else a)
                self.read_scores(a if a in self.path else b)
            case _ if isinstance(x, Value):
                terms = ir.in_order([x], lambda each: not isinstance(each.op, ir.Map))
                self.is_plain &= all(each in self.path for each in terms)

    def read_weights(self, x: Argument) -> None:
        """Of an attention without a softmax."""
        match call_of(x):
            case "select", [Value() as flags, then, otherwise] if 0 in (then, otherwise):
                self._require(flags, otherwise == 0)
                self.read_weights(then if otherwise == 0 else otherwise)
            case "div", [a, float()]:
                self.read_weights(a)
            case "mul", [a, b] if (a in self.path) != (b in self.path):
                if factor := _flags_of(b if a in self.path else a):
                    self._require(factor, True)
                self.read_weights(a if a in self.path else b)

    def reach(self, has_softmax: bool) -> tuple[int, Value] | None:
        """A batch axis, and along it how many of the first keys count."""
        build = self.build
        if not self._of_keys or (has_softmax and not self.is_plain):
            return None
        axes = {axis for test, _ in self._of_keys for axis in self._varying_axes(test)}
        full = self._of_keys[0][0].shape
        if len(axes - {len(full) - 1}) != 1:
            return None
        shape = tuple(size if axis in axes else 1 for axis, size in enumerate(full))

        def all_of(tests: list[Value]) -> Value:
            flags = build.constant(True, DType.BOOL, shape)
            for test in tests:
                flags = build.apply("and", flags, self._shrunk(test, shape))
            return build.reshape(flags, (full[min(axes)], shape[-1]))

        lengths = length_of(build, all_of([test for test, _ in self._of_keys]))
        if has_softmax:  # Without the first key, a query may see none, and then all count.
            is_first = build.apply("equal", build.iota(shape[-1], DType.I32), 0)
            is_sure = build.apply("and", all_of([sure for _, sure in self._of_keys]), is_first)
            is_sure = build.reshape(build.reduce("any", is_sure, 1), lengths.shape)
            lengths = build.apply("select", is_sure, lengths, scalar(build, full[-1], DType.I32))
        return (min(axes), lengths) if shape[-1] == full[-1] else None

    def _read_penalty(self, x: Argument) -> None:
        if (number := number_of(x)) is not None:
            self.is_plain &= number > SURELY_SEEN
            return
        assert isinstance(x, Value)
        match call_of(x):
            case "add", [a, b]:
                self._read_penalty(a)
                self._read_penalty(b)
                return
            case "select", [Value() as flags, then, otherwise] if _hides(then) or _hides(otherwise):
                self._require(flags, _hides(otherwise))
                self._read_penalty(then if _hides(otherwise) else otherwise)
                return
            case "mul", [a, b] if _hides(a) or _hides(b):
                if factor := _flags_of(b if _hides(a) else a):
                    self._require(factor, False)
                    return
        is_open = self.build.apply("not", self.build.apply("less_equal", x, HIDDEN))
        self._add(is_open, self.build.apply("greater", x, SURELY_SEEN))

    def _require(self, flags: Value, wanted: bool) -> None:
        match call_of(flags):
            case "not", [Value() as x]:
                self._require(x, not wanted)
            case function, arguments if function == ("and" if wanted else "or"):
                for x in arguments:
                    self.is_plain &= isinstance(x, Value) or bool(x) == wanted
                    if isinstance(x, Value):
                        self._require(x, wanted)
            case "select", [Value() as x, 1, 0]:
                self._require(x, wanted)
            case "to_bool", [x] if not wanted and (causes := _nonzero_where(x)):
                for cause in causes:
                    self._require(cause, False)
            case "greater_equal", [a, 0] if wanted and (self._position(a) or (0, -1))[1] >= 0:
                pass
            case function, [a, b] if self._is_causal(function, a, b, wanted):
                self.tests.append(flags if wanted else self.build.apply("not", flags))
                self.is_causal = True
            case _:
                self._add(*[flags if wanted else self.build.apply("not", flags)] * 2)

    def _add(self, test: Value, is_sure: Value) -> None:
        self.tests.append(test)
        if test.rank - 2 in self._varying_axes(test):
            self.is_plain = False
        else:
            self._of_keys.append((test, is_sure))

    def _is_causal(self, function: str, a: Argument, b: Argument, wanted: bool) -> bool:
        """Whether the comparison comes out as wanted just where key <= query."""
        left, right = self._position(a), self._position(b)
        if function not in _BOUNDS or not left or not right or {left[0], right[0]} != {-1, -2}:
            return False
        bound = _BOUNDS[function if wanted else _OPPOSITES[function]][left[0] == -2]
        key, query = (left, right) if left[0] == -1 else (right, left)
        return bound is not None and bound + query[1] - key[1] == 0

    def _position(self, x: Argument) -> tuple[int, float] | None:
        """If it counts the queries or the keys: their axis, from the end, and where it starts."""
        match call_of(x):
            case "add", [y, int(offset)]:
                return (inner := self._position(y)) and (inner[0], inner[1] + offset)
            case "to_i32" | "to_i64", [y]:
                return self._position(y)
        if not isinstance(x, Value):
            return None
        small = broadcast_source(self.build, x)
        source = small.operands[0] if isinstance(small.op, ir.Reshape) else small
        axes = [axis - x.rank for axis in self._varying_axes(x)]
        is_count = isinstance(source.op, ir.Iota) and len(axes) == 1
        return (axes[0], 0) if is_count and source.shape[0] == x.shape[axes[0]] else None

    def _varying_axes(self, x: Value) -> set[int]:
        leaves = (each for each in _terms(x) if not isinstance(each.op, ir.Map))
        smalls = (broadcast_source(self.build, leaf) for leaf in leaves)
        return {axis for small in smalls for axis, size in enumerate(small.shape) if size != 1}

    def _shrunk(self, x: Value, shape: Shape) -> Value:
        build, made = self.build, dict[Value, Value]()
        for value in _terms(x):
            if isinstance(value.op, ir.Map) and value.operands:
                made[value] = build.make(value.op, *map(made.__getitem__, value.operands))
            else:
                made[value] = build.view(ir.Expand(shape), broadcast_source(build, value))
        return made[x]


def _terms(x: Value) -> list[Value]:
    return ir.in_order([x], lambda value: not isinstance(value.op, ir.Map))


def _hides(x: Argument) -> bool:
    return isinstance(x, float) and x <= HIDDEN


def _flags_of(x: Argument) -> Value | None:
    """If it is 1 where they are true, and 0 elsewhere."""
    match call_of(x):
        case "to_f32", [Value(dtype=DType.BOOL) as flags]:
            return flags
        case "sub", [1, y] if flags_or_none := _flags_of(y):
            return Builder().apply("not", flags_or_none)
    return None


def _nonzero_where(x: Argument) -> list[Value]:
    """For a sum of masks that are 0 or negative: the flags of which any makes it negative."""
    match call_of(x):
        case "select", [Value() as flags, float(then), 0] if then < 0:
            return [flags]
        case "add", [a, b] if _nonzero_where(a) and _nonzero_where(b):
            return _nonzero_where(a) + _nonzero_where(b)
    return []
