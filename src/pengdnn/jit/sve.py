"""SVE's intrinsics, whose scalable vectors hold ours exactly at the target's length."""

from dataclasses import dataclass

from llvmlite import ir

from pengdnn.jit.code import I64, Code
from pengdnn.jit.vector import mangled


@dataclass(frozen=True)
class Spelled(ir.Type):  # type: ignore[misc]
    """A type that llvmlite has no class for."""

    text: str
    intrinsic_name: str

    def __str__(self) -> str:
        return self.text


def call(
    code: Code, name: str, result: ir.VectorType, *operands: ir.Value, overloaded: bool = True
) -> ir.Value:
    """Calls an intrinsic with our vectors, and returns one."""
    whole = _scalable_type(code, result)
    suffix = f".{whole.intrinsic_name}" * overloaded
    arguments = (_scalable(code, x) if isinstance(x.type, ir.VectorType) else x for x in operands)
    value = code.call(f"llvm.aarch64.sve.{name}{suffix}", whole, *arguments)
    extract = f"llvm.vector.extract.{mangled(result)}.{whole.intrinsic_name}"
    return code.call(extract, result, value, I64(0))


def all_lanes(code: Code) -> ir.Value:
    """The predicate that is true for every 32-bit lane."""
    kind = _scalable_type(code, ir.VectorType(ir.IntType(1), code.target.lanes))
    return ir.FormattedConstant(kind, "splat (i1 true)")


def _scalable_type(code: Code, fixed: ir.VectorType) -> Spelled:
    count, element = fixed.count // code.target.vscale, fixed.element
    return Spelled(f"<vscale x {count} x {element}>", f"nxv{count}{element.intrinsic_name}")


def _scalable(code: Code, x: ir.Value) -> ir.Value:
    goal = _scalable_type(code, x.type)
    insert = f"llvm.vector.insert.{goal.intrinsic_name}.{mangled(x.type)}"
    return code.call(insert, goal, ir.Constant(goal, ir.Undefined), x, I64(0))
