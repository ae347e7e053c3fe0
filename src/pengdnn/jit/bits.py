"""A word of flags in a register, and the loop over those that are set."""

from collections.abc import Iterator

from pengdnn.jit.code import I1, I64, STORED_AS, Code, Pointer
from pengdnn.jit.size import Size


class Bits:
    """A mutable word of 32 or 64 flags."""

    def __init__(self, code: Code) -> None:
        self._code, self._slot = code, code.slot(I64)

    def load(self, word: Pointer) -> None:
        build = self._code.ir
        value = build.load(self._code.address(word), align=4, typ=STORED_AS[word.dtype])
        build.store(build.zext(value, I64), self._slot)

    def copy(self) -> "Bits":
        other = Bits(self._code)
        self._code.ir.store(self._code.ir.load(self._slot), other._slot)
        return other

    def take_each(self, unroll: int) -> Iterator[Size]:
        """Loops over the positions of the ones, from the lowest up, and leaves none.

        The odd ones go first. The CPU then mispredicts their count while it still has the work
        before this loop to do, and the rest's count varies little.
        """
        code = self._code
        count = code.named(code.call("llvm.ctpop.i64", I64, code.ir.load(self._slot)))
        for _ in code.loop(0, count % unroll):
            yield self._take_lowest()
        for _ in code.loop(0, count // unroll):
            for _ in range(unroll):
                yield self._take_lowest()

    def _take_lowest(self) -> Size:
        code, word = self._code, self._code.ir.load(self._slot)
        code.ir.store(code.ir.and_(word, code.ir.sub(word, I64(1))), self._slot)
        return code.named(code.call("llvm.cttz.i64", I64, word, I1(1)))
