"""Tensors whose first axis runs over the entries of a sparse tensor."""

from dataclasses import dataclass
from typing import TypeAlias

from pengdnn.bridges.tensorflow.model.body import Tensor


@dataclass(frozen=True, eq=False)
class Entries:
    """The true elements of `mask`, in row-major order unless they have `rows`."""

    mask: Tensor
    is_full: bool = False
    """The mask is known to be true everywhere."""
    covers_rows: bool = False
    """The mask is a matrix, and each of its rows is known to have an entry."""
    rows: tuple[Tensor, Tensor] | None = None
    """For a vector mask: each entry's row (-1 elsewhere), and how many rows, none empty."""


@dataclass(frozen=True)
class Listed:
    entries: Entries


@dataclass(frozen=True)
class Values(Listed):
    dense: Tensor
    """Of the mask's shape and any further axes. Where the mask is false, it holds anything."""


@dataclass(frozen=True)
class Coordinates(Listed):
    """A sparse tensor's indices."""

    grid: Tensor
    """The mask, in the sparse tensor's dense shape."""


@dataclass(frozen=True)
class Scattered(Listed):
    """A sparse matrix's indices, of which only the entries' `rows` are known."""


@dataclass(frozen=True)
class RowNumbers(Listed):
    """The first column of the coordinates."""


@dataclass(frozen=True)
class Positions(Listed):
    """Where each entry stands in a longer list, or in a dense vector if `within` is None."""

    within: Entries | None


@dataclass(frozen=True)
class UniquePositions(Listed):
    """Where each entry stands among `Unique`'s results.

    Those are treated as the list itself under other Entries: dropping repeats saves work, and
    changes nothing for what is computed entry by entry and then read through these positions.
    """

    unique: Entries


Result: TypeAlias = Listed | Tensor | None
"""What is known of an output: a list, a dense tensor to take its place, or nothing."""
