"""What `pengdnn.torch.explain` returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Stay:
    op: str
    reason: str
    nodes: list[str]

    def __str__(self) -> str:
        return f"{self.op} stays with PyTorch ({len(self.nodes)} nodes): {self.reason}"


@dataclass(frozen=True)
class Explanation:
    fused: list[dict[str, int]]
    """For each region, how many nodes of each op it replaces."""
    left: list[Stay]

    def __str__(self) -> str:
        counts = (", ".join(f"{n} {op}" for op, n in ops.items()) for ops in self.fused)
        lines = [f"Region {number}: {text}" for number, text in enumerate(counts, 1)]
        return "\n".join([*lines, *map(str, self.left)])
