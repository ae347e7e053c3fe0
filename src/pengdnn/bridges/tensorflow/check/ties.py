"""Asks the shaken source about each difference, as `precision.doubts` explains."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from pengdnn.bridges.tensorflow.check.shaking import shaken
from pengdnn.bridges.tensorflow.model.saved_model import SavedModel
from pengdnn.precision.answers import Answer, Call
from pengdnn.precision.doubts import STRENGTHS, Doubt, remaining

Fault = tuple[Answer, NDArray[np.intp]]
"""An answer, with the flat positions of its wrong values."""


def unexplained(source: SavedModel, suspects: Iterable[Answer]) -> Fault | None:
    by_call: dict[Call, list[Doubt]] = defaultdict(list)
    for answer in suspects:
        by_call[answer.call].append(Doubt(answer))
    for is_probe, calls in groupby(by_call, lambda call: bool(call.probe)):
        with shaken(source, is_probe) as run:
            for call in calls:
                if doubt := remaining(run, call, by_call[call]):
                    return doubt.answer, doubt.positions()
    return None


def is_on_the_edge(source: SavedModel, probe: Call) -> bool:
    """Whether rounding decides if the source accepts it, as when a bucket is past a table's end."""
    with shaken(source, is_for_probes=True) as run:
        return any(run(probe, strength) is None for strength in STRENGTHS)
