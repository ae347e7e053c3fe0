"""Sizes that a model takes from a tensor, with `item` or `tolist`, and checks on them."""

from typing import Any

import sympy
import torch

from pengdnn.bridges.torch.model.tensors import polynomial, size_of
from pengdnn.ir import Builder, Unsupported, Value
from pengdnn.jit.size import Size, minimum

ITEM, CHECK = torch.ops.aten._local_scalar_dense.default, torch.ops.aten._assert_scalar.default


def measure(build: Builder, node: Any, number: Value) -> None:
    if not number.dtype.is_integer:
        raise Unsupported("a number depends on a tensor's elements")
    build.require(size_of(node.meta["val"]), build.measure(number), "a size is not as traced")


def check(build: Builder, node: Any) -> list[Size]:
    """Gives the sizes that it compares."""
    flag = node.args[0].meta["val"]
    relation = flag.node.expr if isinstance(flag, torch.SymBool) else sympy.sympify(flag)
    if relation is sympy.true:
        return []
    if not isinstance(relation, sympy.Eq | sympy.Le | sympy.Lt | sympy.Ge | sympy.Gt):
        raise Unsupported(f"it checks that {relation}")
    is_equation = isinstance(relation, sympy.Eq)
    sides = relation.args if is_equation else (relation.lts, relation.gts)
    low, high = (polynomial(side, flag.node.shape_env) for side in sides)
    low += isinstance(relation, sympy.Lt | sympy.Gt)
    if is_equation or low != 0:
        build.require(high if is_equation else minimum(low, high), low, "sizes do not agree")
    return [low, high]
