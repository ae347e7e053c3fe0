"""Tries choices of narrow parts in a host's probe, and measures the ranges of layers' inputs."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from pengdnn.jit.dtypes import DType
from pengdnn.precision import rewrite, rows
from pengdnn.precision.host import Probe
from pengdnn.precision.parts import Layer, Parts, Table
from pengdnn.precision.rewrite import Form
from pengdnn.requests.fitting import Request

Ranges = Mapping[Layer, NDArray[np.float32]]
"""For each layer, the largest magnitude in each column of its input."""

# A column that these requests leave near zero may be busy in others, and is not to be magnified.
_LEAST_SHARE_OF_MEDIAN = 0.5


@contextmanager
def trials_of(parts: Parts) -> Iterator["Trials"]:
    regions = {number: layers for number, layers in enumerate(parts.layers) if layers}
    graphs = [
        rewrite.switchable(graph, parts.dtype, [parts.forms[each] for each in layers])
        if layers
        else graph
        for graph, layers in zip(parts.graphs, parts.layers, strict=True)
    ]
    with parts.host.probe(graphs, list(regions)) as probe:
        yield Trials(probe, parts, regions)


def joined(ranges: Ranges, layers: list[Layer]) -> NDArray[np.float32]:
    """The ranges as one vector, which is how a region with these layers takes them."""
    return np.concatenate([np.zeros(0, np.float32), *(ranges[layer] for layer in layers)])


class Trials:
    def __init__(self, probe: Probe, parts: Parts, regions: Mapping[int, list[Layer]]) -> None:
        self.probe, self._parts, self._regions = probe, parts, regions
        self._table_types: dict[str, DType] = {}

    def calibrate(self, requests: Mapping[str, list[Request]]) -> Ranges:
        """Measures the range of each layer's input columns, and uses it from then on."""
        seen = {layer: np.zeros(layer.shape[0], np.float32) for layer in self._parts.forms}
        self._set_ranges({layer: np.ones_like(zeros) for layer, zeros in seen.items()})
        self.choose({}, ())
        for signature, request in ((s, r) for s, each in requests.items() for r in each):
            for number, measured in self.probe.measure(signature, request).items():
                layers = self._regions[number]
                ends = list(accumulate(layer.shape[0] for layer in layers))
                for layer, part in zip(layers, np.split(measured, ends[:-1]), strict=True):
                    seen[layer] = np.maximum(seen[layer], np.where(np.isfinite(part), part, 0))
        for layer, largest in seen.items():
            typical = np.median(largest[largest > 0]) if largest.any() else np.float32(1)
            seen[layer] = np.maximum(largest, _LEAST_SHARE_OF_MEDIAN * typical)
        self._set_ranges(seen)
        return seen

    def choose(self, forms: Mapping[Layer, Form], tables: Collection[Table]) -> None:
        """From now on, the probe has these parts narrow and all others in f32."""
        host = self._parts.host
        for number, layers in self._regions.items():
            chosen = [forms.get(layer, Form.NOTHING) for layer in layers]
            self.probe.set_forms(number, np.array(chosen, np.int32))
        before, self._table_types = self._table_types, {t.name: t.dtype for t in tables}
        for name in {name for name, _ in before.items() ^ self._table_types.items()}:
            values = host.read(name)
            if dtype := self._table_types.get(name):
                values = rows.rounded(values, dtype, host.maths)
            self.probe.set_table(name, values)

    def _set_ranges(self, ranges: Ranges) -> None:
        for number, layers in self._regions.items():
            self.probe.set_ranges(number, joined(ranges, layers))
