import re
from typing import Annotated

import typer

from pengdnn.compiler import assembly_of
from pengdnn.errors import PengDNNError
from pengdnn.ops.linear import linear_graph
from pengdnn.ops.post_ops import ACTIVATIONS, WITH_OPERAND
from pengdnn.targets import host_target, target_named


def kernel(
    operator: Annotated[str, typer.Argument(metavar="matmul", help="The kind of kernel.")],
    shape: Annotated[str, typer.Argument(metavar="KxN", help="The weights' sizes, as in 512x256.")],
    post_ops: Annotated[str, typer.Option(metavar="bias,relu", help="Applied in this order.")] = "",
    target: Annotated[str | None, typer.Option(metavar="NAME", help="Default: this CPU.")] = None,
) -> None:
    """Print the assembly that LLVM makes of a kernel."""
    if operator != "matmul":
        raise PengDNNError(f"there is no kernel {operator!r} to print; try matmul")
    if not (sizes := re.fullmatch(r"(\d{1,8})[xX](\d{1,8})", shape)):
        raise PengDNNError(f"{shape!r} is not of the form KxN, as in 512x256")
    k, n = map(int, sizes.groups())
    names, known = (
        [name.strip() for name in post_ops.split(",") if name],
        ACTIVATIONS | WITH_OPERAND,
    )
    if unknown := [name for name in names if name not in known]:
        raise PengDNNError(f"unknown post-op {unknown[0]!r}; the post-ops are {', '.join(known)}")
    operands = tuple(
        (f"post_ops[{i}]", () if name in ("scale", "leaky_relu") else (n,))
        for i, name in enumerate(names)
        if name in WITH_OPERAND
    )
    graph = linear_graph(k, n, tuple(known[name] for name in names), operands)
    print(assembly_of(graph, target_named(target) if target else host_target()))
