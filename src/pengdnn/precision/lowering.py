"""The parts that a model can afford to have narrow, and its graphs with them narrow."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from math import inf, prod

import numpy as np
from numpy.typing import NDArray

from pengdnn.errors import PengDNNError
from pengdnn.ir import Graph
from pengdnn.jit.dtypes import DType
from pengdnn.precision import rewrite, rows
from pengdnn.precision.gate import SHARE_FOR_SEARCH, narrowing_error
from pengdnn.precision.host import Host
from pengdnn.precision.parts import Layer, Parts, Table
from pengdnn.precision.rewrite import Form
from pengdnn.precision.search import affordable
from pengdnn.precision.trials import joined, trials_of
from pengdnn.requests.fitting import Request
from pengdnn.targets import Target, baseline_of

_SENSITIVE = "the scores would change by more than the limit"
_UNBOUNDED = "a score is no longer finite, or an output changes that no score decides"

Saving = Table | tuple[Layer, Form]


@dataclass(frozen=True)
class Part:
    """A table or a layer, as reported."""

    kind: str
    name: str
    shape: tuple[int, int]
    precision: str
    int8_activations: bool
    bytes_before: int
    bytes_after: int
    """A table's stored size, or a layer's packed size with any f32 copy."""
    reason: str
    """Why it stays in f32, if it does."""
    bf16_activations: bool = False
    f16_activations: bool = False


@dataclass(frozen=True)
class LoweredRegion:
    graph: Graph
    """It takes the tables in `Lowering.tables` in their narrow form, and other weights in f32."""
    ranges: NDArray[np.float32] | None
    """If there are any, the graph takes them as one more weight, after its other inputs."""


class Lowering:
    def __init__(
        self,
        host: Host,
        name: str,
        requests: Mapping[str, list[Request]],
        max_error: float,
        targets: Collection[Target],
    ) -> None:
        """Searches for the parts that can be in the precision `name`. Raises if there are none."""
        self._parts = parts = Parts(host, name, _intended(targets))
        worth: dict[Saving, float] = {table: prod(table.shape) for table in parts.tables}
        for layer, forms in parts.forms.items():
            worth |= {(layer, form): prod(layer.shape) for form in forms[1:]}
        if not worth:
            reasons = "".join(
                f"; {table!r} stays, as {why}" for table, _, why in parts.fixed_tables[:1]
            )
            raise PengDNNError(f"no fused table or layer of the model can be in {name}{reasons}")

        with trials_of(parts) as trials:
            probe, self._ranges = trials.probe, trials.calibrate(requests)
            # Checked in f32 first, so that the limit hides no fault of the fusion.
            in_f32 = probe.checked_answers()

            def error_with(savings: Collection[Saving]) -> float:
                trials.choose(*_sorted(savings))
                pairs = zip(probe.answers(max_error), in_f32, strict=True)
                errors = (narrowing_error(*pair) for pair in pairs if probe.is_limited(pair[0]))
                return max(errors, default=0.0)

            chosen = affordable(worth, error_with, SHARE_FOR_SEARCH * max_error)
            if not chosen:
                error = error_with(worth)
                raise PengDNNError(
                    f"no table or layer can be in {name} within --max-error {max_error:g}. "
                    "With all of them, "
                    + (f"a score changes by {error:.2g}" if error < inf else _UNBOUNDED)
                )
        self._forms, self.tables = _sorted(chosen)
        """The host is to store these tables as `rows.narrowed` gives them."""

    def regions(self) -> Iterator[LoweredRegion]:
        parts, dtypes = self._parts, {table.name: table.dtype for table in self.tables}
        for graph, sources, layers in zip(parts.graphs, parts.sources, parts.layers, strict=True):
            forms = [self._forms.get(layer, Form.NOTHING) for layer in layers]
            tables = {value: dtypes[name] for value, name in sources.items() if name in dtypes}
            graph = rewrite.lowered(graph, parts.dtype, forms, tables)
            if graph.inputs[-1] in graph.values():
                yield LoweredRegion(graph, joined(self._ranges, layers))
            else:
                yield LoweredRegion(replace(graph, inputs=graph.inputs[:-1]), None)

    def report(self) -> Iterator[Part]:
        def kept(kind: str, name: str, shape: tuple[int, int], reason: str) -> Part:
            size = prod(shape) * DType.F32.itemsize
            return Part(kind, name, shape, "f32", False, size, size, reason)

        def narrow(part: Part, dtype: DType, shape: tuple[int, int]) -> Part:
            size = prod(shape) * dtype.itemsize
            return replace(part, precision=rows.precision_name(dtype), bytes_after=size, reason="")

        yield from (kept("table", *fixed) for fixed in self._parts.fixed_tables)
        for table in {each.name: each for each in (*self._parts.tables, *self.tables)}.values():
            part = kept("table", table.name, table.shape, _SENSITIVE)
            yield narrow(part, table.dtype, table.narrow_shape) if table in self.tables else part
        copies = map(rewrite.has_wide_copies, self._parts.graphs)
        regions = zip(copies, self._parts.layers, strict=True)
        by_layer = {layer: has_copy for has_copy, layers in regions for layer in layers}
        for layer, has_copy in by_layer.items():
            part, dtype = kept("layer", layer.name, layer.shape, _SENSITIVE), self._parts.dtype
            if (form := self._forms.get(layer)) is Form.WEIGHTS:
                part = narrow(part, rewrite.weights_dtype(dtype, has_copy), layer.shape)
                part = replace(part, bytes_after=part.bytes_after + part.bytes_before * has_copy)
            elif form:
                part = narrow(part, dtype, layer.shape)
            rounded = part.precision if form is Form.ACTIVATIONS_TOO else None
            yield replace(
                part,
                int8_activations=rounded == "int8",
                bf16_activations=rounded == "bf16",
                f16_activations=rounded == "f16",
            )


def _intended(targets: Collection[Target]) -> list[Target]:
    """Without the baselines that only stand by for another target."""
    spare = {baseline_of(target) for target in targets if target != baseline_of(target)}
    return [target for target in targets if target not in spare]


def _sorted(savings: Collection[Saving]) -> tuple[dict[Layer, Form], list[Table]]:
    """Of several savings on one part, the narrowest holds."""
    layers = sorted((s for s in savings if isinstance(s, tuple)), key=lambda pair: pair[1])
    tables = sorted(
        (s for s in savings if isinstance(s, Table)), key=lambda t: (t.name, -t.narrow_shape[1])
    )
    return dict(layers), [*{table.name: table for table in tables}.values()]
