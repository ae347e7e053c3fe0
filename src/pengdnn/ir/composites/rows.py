"""Sorts the entries of flat vectors into rows: a matrix if they fill a grid, or else lists."""

from dataclasses import dataclass, replace

from pengdnn import ir
from pengdnn.ir import Builder, Value
from pengdnn.ir.composites.entries import is_renaming, whose_first_column
from pengdnn.ir.ops.encodings import Encode
from pengdnn.ir.ops.grids import GridCoordinates
from pengdnn.ir.ops.lists import Coordinates, Cut, Group, Items, MapLists, Room, Twin
from pengdnn.ir.value import Type
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size, product
from pengdnn.kernels.formula import FormulaBuilder, Input


@dataclass(frozen=True)
class Arrangement:
    build: Builder
    numbers: Value
    """Each entry's row."""
    count: Size
    needs_order: bool
    width: Size | None = None
    """Of every row, if the entries fill a grid."""
    model: Value | None = None
    """Lists that are as long as the rows, if the entries are known to be their items."""

    @staticmethod
    def of(build: Builder, numbers: Value, count: Size, needs_order: bool) -> "Arrangement":
        unknown = Arrangement(build, numbers, count, needs_order)
        match whose_first_column(numbers):
            case Value(GridCoordinates((rows, *rest))) if rows == count:
                return replace(unknown, width=product(rest))
            case Value(Coordinates(), (lists,)) if lists.shape[0] == count:
                return replace(unknown, model=lists)
        return unknown

    @property
    def is_known(self) -> bool:
        return self.width is not None or self.model is not None

    def item_type(self, x: Value) -> DType | None:
        """What the reader of `arranged(x)` must be told."""
        return x.dtype if self.width is None else None

    def arranged(self, x: Value) -> Value:
        """Work on the vector `x` moves onto the rows, so its own length needs no code."""
        if self.width is None:
            return self.as_lists(x)
        return reshaped_inside(self.build, x, (self.count, self.width))

    def as_lists(self, x: Value) -> Value:
        build = self.build
        while is_renaming(x):
            (x,) = x.operands
        match x:
            case Value(Items(), (lists,)) if lists is self.model:
                return lists
            case Value(Items(), (lists,)) if self.model and lists.shape == self.model.shape:
                if lists.shape[0] != 1:  # One list is a selection, and may be cut in any way.
                    return build.make(Twin(build.label), lists, self.model)
            case Value(Encode() as op, (keys, *vocabulary), _, (_,)):
                return build.make(replace(op, is_of_lists=True), self.as_lists(keys), *vocabulary)
            case Value(ir.Map(), _, _, (_,)):
                return self._mapped(x)
        if self.model:
            return build.make(Cut(Type(x.dtype, x.shape[1:]), build.label), x, self.model)
        return self._grouped(x)

    def shape_of_rows(self) -> Value:
        """Lists of which only the lengths matter."""
        return self.model or self._grouped(self.numbers)

    def _grouped(self, x: Value) -> Value:
        op = Group(Type(x.dtype, x.shape[1:]), self.build.label, self.count, self.needs_order)
        return self.build.make(op, x, self.build.cast(self.numbers, DType.I64))

    def _mapped(self, x: Value) -> Value:
        build, terms, positions = self.build, FormulaBuilder(), dict[Value, int]()
        operands: list[Value] = []
        items: list[DType | None] = []
        for value in ir.in_order([x], lambda v: not (isinstance(v.op, ir.Map) or is_renaming(v))):
            inputs = [positions.get(operand, 0) for operand in value.operands]
            if isinstance(value.op, ir.Map):
                positions[value] = terms.inline(value.op.formula, inputs.__getitem__)
            elif is_renaming(value):
                (positions[value],) = inputs
            else:
                positions[value] = terms.add(Input(len(operands)))
                if isinstance(value.op, ir.Expand):
                    operands.append(build.expand(value.operands[0], (self.count, 1)))
                else:
                    operands.append(self.as_lists(value))
                items.append(None if isinstance(value.op, ir.Expand) else value.dtype)
        op = MapLists(terms.formula(positions[x]), (x.dtype, *items))
        model = next((v for v, item in zip(operands, items, strict=True) if item), None)
        sources = (v if item else v.root for v, item in zip(operands, items, strict=True))
        room = Room(Type(x.dtype, ()), build.label, op.formula)
        return build.make(op, build.make(room, model or self.shape_of_rows(), *sources), *operands)


def reshaped_inside(build: Builder, x: Value, shape: Shape) -> Value:
    """A reshape that comes before the formulas of which `x` is made."""

    def is_leaf(value: Value) -> bool:
        return type(value.op) not in (ir.Map, ir.Reshape)

    made: dict[Value, Value] = {}
    for value in ir.in_order([x], is_leaf):
        if is_leaf(value):
            made[value] = build.reshape(value, shape)
        else:
            operands = [made[operand] for operand in value.operands]
            made[value] = (
                build.make(value.op, *operands) if isinstance(value.op, ir.Map) else operands[0]
            )
    return made[x]
