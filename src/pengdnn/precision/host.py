"""What lowering needs from whatever holds and runs a model."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from pengdnn.ir import Graph
from pengdnn.precision.answers import Answer
from pengdnn.requests.fitting import Request


@dataclass(frozen=True)
class Region:
    graph: Graph
    sources: Sequence[str]
    """The host's name for each of the graph's inputs. Regions that share a weight name it alike."""


class Probe(Protocol):
    """The model, loaded once in a form in which any choice of narrow parts can be tried.

    Regions go by their position in `Host.regions`.
    """

    def set_ranges(self, region: int, ranges: NDArray[np.float32]) -> None: ...

    def set_forms(self, region: int, forms: NDArray[np.int32]) -> None: ...

    def set_table(self, name: str, values: NDArray[np.float32]) -> None: ...

    def measure(self, signature: str, request: Request) -> dict[int, NDArray[np.float32]]:
        """Runs a request. Returns the latest measured ranges of the switchable regions."""

    def checked_answers(self) -> list[Answer]:
        """Answers the user's requests, and raises unless they match the source's as f32 should."""

    def answers(self, max_error: float) -> list[Answer]:
        """Answers the same requests in the same order, without judging the answers."""

    def is_limited(self, answer: Answer) -> bool:
        """False for an output that may follow the scores that decide it, such as a class."""


class Host(Protocol):
    @property
    def regions(self) -> Sequence[Region]: ...

    @property
    def maths(self) -> Any:
        """The array functions with which it converts tables: `numpy`, or its like. See `rows`."""

    def unfused_reads(self) -> set[str]:
        """The names of the weights that a signature also uses outside the regions."""

    def why_not_stored(self, name: str) -> str:
        """Why a table is not a stored tensor that the host can replace. Empty if it is one."""

    def why_fixed(self, name: str) -> str:
        """Why a stored table's type cannot change. Empty if it can."""

    def read(self, name: str) -> NDArray[np.float32]:
        """A stored table, as it is in the source."""

    def probe(
        self, graphs: Sequence[Graph], switchable: Collection[int]
    ) -> AbstractContextManager[Probe]:
        """Loads the model with these graphs in place of its regions'.

        Those at the positions in `switchable` take two more inputs, the ranges and the forms, and
        give the measured ranges as one more output.
        """
