"""What a bridge gives to be bundled: a model as one graph, and the source to check it against."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from pengdnn.bundle.manifest import Port
from pengdnn.bundle.model import Model
from pengdnn.errors import PengDNNError
from pengdnn.ir import Graph
from pengdnn.precision.answers import Answer
from pengdnn.requests.fitting import Request

_MOST_OBSTACLES_SHOWN = 12


class Vocabulary(NamedTuple):
    """Each is strings or int64s."""

    keys: NDArray[Any]
    values: NDArray[Any]


@dataclass(frozen=True)
class Whole:
    framework: str
    signature: str
    graph: Graph
    """Its outputs are declared under the users' names."""
    inputs: list[Port]
    sources: Sequence[int | str]
    """For each of the graph's inputs: a position in `inputs`, or a name in `weights`."""
    weights: Mapping[str, NDArray[Any] | Vocabulary]
    operations: dict[str, int]
    notes: list[str] = field(default_factory=list)

    def arrays(self) -> Iterator[tuple[str, NDArray[Any]]]:
        """In the order in which they are stored, which does not depend on their names."""
        for name in dict.fromkeys(each for each in self.sources if isinstance(each, str)):
            if isinstance(weight := self.weights[name], Vocabulary):
                yield from ((f"{name}/keys", weight.keys), (f"{name}/values", weight.values))
            else:
                yield name, weight

    def arguments(self) -> list[tuple[str, int]]:
        numbers = {name: number for number, (name, _) in enumerate(self.arrays())}

        def argument(source: int | str) -> tuple[str, int]:
            if isinstance(source, int):
                return "input", source
            if isinstance(self.weights[source], Vocabulary):
                return "vocabulary", numbers[f"{source}/keys"]
            return "weight", numbers[source]

        return list(map(argument, self.sources))


class Source(Protocol):
    """The model in its framework, which has answered some requests."""

    @property
    def given(self) -> list[Request]:
        """The user's, if any."""

    @property
    def sample(self) -> Request:
        """The first that it answered."""

    @property
    def notes(self) -> list[str]:
        """What the user should know of the differences that were accepted."""

    def check(self, model: Model, max_error: float | None) -> list[Answer]:
        """Raises PengDNNError unless the model gives the source's answers."""

    def answers(self, model: Model, max_error: float) -> list[Answer]:
        """The same ones in the same order, without judging them."""

    def is_limited(self, answer: Answer) -> bool:
        """False for an output that may follow the scores that decide it, such as a class."""

    def bind(self, request: Request) -> Callable[[], object]: ...


def not_whole(obstacles: Iterable[tuple[str, str, str]], instead: str) -> PengDNNError:
    """Each obstacle is a node's name, its op, and why it cannot be compiled."""
    nodes: dict[tuple[str, str], list[str]] = {}
    for name, op, reason in obstacles:
        nodes.setdefault((op, reason), []).append(name)
    lines = [
        f"  {op} {first!r}{f' and {len(more)} more' * bool(more)}: {reason}"
        for (op, reason), (first, *more) in nodes.items()
    ]
    if (hidden := len(lines) - _MOST_OBSTACLES_SHOWN) > 0:
        lines[_MOST_OBSTACLES_SHOWN:] = [f"  and {hidden} more kinds"]
    heading = "the model does not compile whole, so it cannot leave its framework. In the way:"
    advice = f"Use {instead}, which leaves such nodes to the framework."
    return PengDNNError("\n".join([heading, *lines, advice]))


def rounding_note(nodes: Sequence[str]) -> list[str]:
    """For nodes that `optimize` would leave to the framework, to keep its very bits."""
    others = f" and {len(nodes) - 1} more" if len(nodes) > 1 else ""
    return [
        f"{name!r}{others} lead to a floor, a bucket or the like, and are computed as written and "
        "correctly rounded. The framework's last bit may differ, and with it the side on which a "
        "value right at an edge lands."
        for name in nodes[:1]
    ]
