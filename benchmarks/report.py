"""Tables in Markdown, ready for docs/benchmarks.md, and verdicts against targets."""

from collections.abc import Iterable
from statistics import geometric_mean


def header(*names: object) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def micros(seconds: float) -> str:
    return f"{seconds * 1e6:,.{2 if seconds < 1e-5 else 1 if seconds < 1e-4 else 0}f}"


def verdict(what: str, figure: float, target: float) -> None:
    print(f"{what}: {figure:.2f}x, target {target}x, {'met' if figure >= target else 'MISSED'}")


def mean_verdict(what: str, ratios: Iterable[float], target: float) -> None:
    verdict(f"{what}, geometric mean", geometric_mean(ratios), target)
