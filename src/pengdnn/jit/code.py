"""Functions, addresses and control flow over llvmlite's IR builder.

Control flow is written as `for` statements, so that a body can be emitted no times at all when
the sizes rule it out:

    for row in code.loop(0, rows):
        for _ in code.when(less(row, limit)):
            ...
"""

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import count
from typing import TypeVar

from llvmlite import ir

from pengdnn.jit.dtypes import BYTES, HALVES, DType
from pengdnn.jit.size import Atom, Poly, Size, split_constant, symbol, terms_of
from pengdnn.targets import Target

T = TypeVar("T")
I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
POINTER = ir.PointerType()
STORED_AS = {
    DType.F32: ir.FloatType(),
    DType.I32: I32,
    DType.I64: I64,
    DType.STRING: I64,
    DType.BOOL: I8,
    **dict.fromkeys(HALVES, I16),
    **dict.fromkeys(BYTES, I8),
}


@dataclass(frozen=True)
class Pointer:
    base: ir.Value
    dtype: DType
    offset: Size = 0
    """In elements."""

    def __add__(self, elements: Size) -> "Pointer":
        return replace(self, offset=self.offset + elements)


@dataclass(frozen=True)
class Comparison:
    operator: str
    left: Size
    right: Size


Condition = bool | Comparison


def less(left: Size, right: Size) -> Condition:
    gap = right - left
    return gap > 0 if isinstance(gap, int) else Comparison("<", left, right)


def equal(left: Size, right: Size) -> Condition:
    gap = right - left
    return gap == 0 if isinstance(gap, int) else Comparison("==", left, right)


class Module:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.ir = ir.Module()
        self.defined: dict[object, ir.Function] = {}
        """Functions by their description, so that equal kernels are emitted once."""

    def function(self, name: str, parameters: Sequence[ir.Type], exported: bool = False) -> "Code":
        signature = ir.FunctionType(ir.VoidType(), parameters)
        function = ir.Function(self.ir, signature, self.ir.get_unique_name(name))
        if not exported:
            function.linkage = "internal"
        attributes = [
            "nounwind",
            "noinline",
            '"no-builtins"',  # An image has no libc to call.
            '"no-jump-tables"="true"',
            f'"tune-cpu"="{self.target.llvm_tune}"',
            f'"min-legal-vector-width"="{32 * self.target.lanes}"',
        ]
        if vscale := self.target.vscale:
            attributes.append(f"vscale_range({vscale},{vscale})")
        set.update(function.attributes, attributes)  # llvmlite's own `add` knows few of these.
        return Code(self, function)

    def intrinsic(self, name: str, result: ir.Type, parameters: Sequence[ir.Type]) -> ir.Function:
        if name not in self.ir.globals:
            ir.Function(self.ir, ir.FunctionType(result, parameters), name)
        return self.ir.globals[name]


class Code:
    """The body of one function, being written."""

    def __init__(self, module: Module, function: ir.Function) -> None:
        self.module = module
        self.target = module.target
        self.function = function
        self._entry = ir.IRBuilder(function.append_basic_block("entry"))
        self.ir = ir.IRBuilder(function.append_basic_block("body"))
        self._entry.position_before(self._entry.branch(self.ir.block))
        self.stored: Callable[[Atom], Pointer] = dict[Atom, Pointer]().__getitem__
        """Where to find a symbol that is not bound."""
        self._symbols: dict[Atom, ir.Value] = {}
        self._emitted: dict[tuple[ir.Block, object], ir.Value] = {}
        self._names = count()

    def finish(self) -> ir.Function:
        self.ir.ret_void()
        return self.function

    def bind(self, atom: Atom, value: ir.Value) -> None:
        self._symbols[atom] = value

    def named(self, value: ir.Value) -> Poly:
        """A run-time integer as a Size."""
        name = f"%{next(self._names)}"
        self.bind(Atom(name), value)
        return symbol(name)

    def let(self, size: Size) -> Size:
        """Compute a size here, once, and keep what is built on it short."""
        return size if isinstance(size, int) else self.named(self.integer(size))

    def integer(self, size: Size) -> ir.Value:
        if isinstance(size, int):
            return I64(size)
        key = self.ir.block, size
        if key not in self._emitted:
            terms = []
            for monomial, factor in terms_of(size):
                factors = [self._atom(atom) for atom in monomial]
                if factor != 1 or not factors:
                    factors.append(I64(factor))
                terms.append(reduce(self.ir.mul, factors))
            self._emitted[key] = reduce(self.ir.add, terms)
        return self._emitted[key]

    def _atom(self, atom: Atom) -> ir.Value:
        if atom in self._symbols:
            return self._symbols[atom]
        if not atom.function:
            return self.integer(self.load_integer(self.stored(atom)))
        build, values = self.ir, [self.integer(a) for a in atom.arguments]
        match atom.function:
            case "div":
                return build.udiv(*values)
            case "if_less":
                return build.select(build.icmp_signed("<", *values[:2]), *values[2:])
            case "broadcast":
                return reduce(
                    lambda a, b: build.select(build.icmp_signed("==", a, I64(1)), b, a), values
                )
        return reduce(lambda a, b: self.call(f"llvm.s{atom.function}.i64", I64, a, b), values)

    def call(self, intrinsic: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        function = self.module.intrinsic(intrinsic, result, [a.type for a in arguments])
        return self.ir.call(function, arguments)

    def address(self, pointer: Pointer) -> ir.Value:
        """The constant part is added last, where it folds into an instruction's displacement."""
        element = STORED_AS[pointer.dtype]
        varying, constant = split_constant(pointer.offset)
        address = pointer.base
        if varying != 0:
            key = self.ir.block, (pointer.base, pointer.dtype, varying)
            if key not in self._emitted:
                index = [self.integer(varying)]
                self._emitted[key] = self.ir.gep(address, index, source_etype=element)
            address = self._emitted[key]
        return self.ir.gep(address, [I64(constant)], source_etype=element) if constant else address

    def pin(self, pointer: Pointer) -> Pointer:
        """Compute an address here, once."""
        return Pointer(self.address(pointer), pointer.dtype)

    def load_integer(self, pointer: Pointer) -> Poly:
        value = self.ir.load(self.address(pointer), typ=STORED_AS[pointer.dtype])
        return self.named(self.ir.sext(value, I64))

    def store_integer(self, pointer: Pointer, value: Size) -> None:
        self.ir.store(self.integer(value), self.address(pointer))

    def interleaved(self, streams: Iterable[Callable[[], T]]) -> list[T]:
        """Emits independent straight-line streams of equal length, an instruction of each in turn.

        A CPU's scheduler looks only some 100 instructions ahead, so long dependent chains that
        follow one another run at their latency. Side by side, they overlap.
        """
        instructions, results = self.ir.block.instructions, []
        start, runs = len(instructions), []
        for stream in streams:
            before = len(instructions)
            results.append(stream())
            runs.append(instructions[before:])
        instructions[start:] = [step for turn in zip(*runs, strict=True) for step in turn]
        return results

    def prefetch(self, pointer: Pointer) -> None:
        """A hint, which may point anywhere: it never faults."""
        read, keep, data = I32(0), I32(3), I32(1)
        self.call("llvm.prefetch.p0", ir.VoidType(), self.address(pointer), read, keep, data)

    def constants(self, numbers: Sequence[int]) -> Pointer:
        """A table in the image. It is written as bytes, which LLVM reads far faster than a list."""
        data = bytearray(struct.pack(f"<{len(numbers)}q", *numbers))
        kind, module = ir.ArrayType(I8, len(data)), self.module.ir
        table = ir.GlobalVariable(module, kind, module.get_unique_name("table"))
        table.initializer, table.global_constant = ir.Constant(kind, data), True
        table.linkage, table.align = "private", 8
        return Pointer(table, DType.I64)

    def slot(self, kind: ir.Type) -> ir.Value:
        """A mutable local, which LLVM turns back into a register."""
        return self._entry.alloca(kind)

    def loop(self, start: Size, stop: Size, step: Size = 1) -> Iterator[Size]:
        span = stop - start
        if isinstance(span, int) and isinstance(step, int) and span <= step:
            yield from [start] * (span > 0)
            return
        for _ in self.when(less(start, stop)):
            first, end, stride = (self.integer(size) for size in (start, stop, step))
            before, body, after = self.ir.block, self._block("loop"), self._block("done")
            self.ir.branch(body)
            self.ir.position_at_end(body)
            index = self.ir.phi(I64)
            index.add_incoming(first, before)
            yield self.named(index)
            following = self.ir.add(index, stride, flags=["nsw"])
            index.add_incoming(following, self.ir.block)
            self.ir.cbranch(self.ir.icmp_signed("<", following, end), body, after)
            self.ir.position_at_end(after)

    def count_while(self, limit: Size, holds: Callable[[Size], Condition]) -> Size:
        """The first number from 0 up for which the condition is false, or else the limit."""
        build, end = self.ir, self.integer(limit)
        before, head, body, after = build.block, *map(self._block, ("while", "test", "done"))
        build.branch(head)
        build.position_at_end(head)
        index = build.phi(I64)
        index.add_incoming(I64(0), before)
        build.cbranch(build.icmp_signed("<", index, end), body, after)
        build.position_at_end(body)
        condition = holds(number := self.named(index))
        index.add_incoming(build.add(index, I64(1)), build.block)
        test = I1(condition) if isinstance(condition, bool) else self._test(condition)
        build.cbranch(test, head, after)
        build.position_at_end(after)
        return number

    def when(self, condition: Condition, likely: bool | None = None) -> Iterator[None]:
        if isinstance(condition, bool):
            yield from [None] * condition
            return
        with self.ir.if_then(self._test(condition), likely):
            yield

    def branch(self, condition: Condition, likely: bool | None = None) -> Iterator[bool]:
        """Yields True to emit the one arm and False to emit the other."""
        if isinstance(condition, bool):
            yield condition
            return
        with self.ir.if_else(self._test(condition), likely) as (then, otherwise):
            with then:
                yield True
            with otherwise:
                yield False

    def switch(self, value: Size, cases: Sequence[int]) -> Iterator[int]:
        if isinstance(value, int):
            yield from [value] * (value in cases)
            return
        after = self._block("done")
        switch = self.ir.switch(self.integer(value), after)
        for case in cases:
            block = self._block("case")
            switch.add_case(I64(case), block)
            self.ir.position_at_end(block)
            yield case
            self.ir.branch(after)
        self.ir.position_at_end(after)

    def _test(self, comparison: Comparison) -> ir.Value:
        left, right = self.integer(comparison.left), self.integer(comparison.right)
        if comparison.operator == "below":
            return self.ir.icmp_unsigned("<", left, right)
        return self.ir.icmp_signed(comparison.operator, left, right)

    def _block(self, name: str) -> ir.Block:
        return self.function.append_basic_block(name)


def within(index: Size, limit: Size) -> Condition:
    """0 <= index < limit, as one unsigned comparison."""
    return Comparison("below", index, limit)
