"""The parts that a model can afford to have narrow, and the edits that make them so."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from math import inf, prod
from pathlib import Path

import numpy as np

from pengdnn.bridges.tensorflow.check import Answer, Transcript
from pengdnn.bridges.tensorflow.model.saved_model import SavedModel
from pengdnn.bridges.tensorflow.model.serving import Request
from pengdnn.bridges.tensorflow.plan import Plan
from pengdnn.bridges.tensorflow.precision import rows, storage
from pengdnn.bridges.tensorflow.precision.parts import Layer, Parts
from pengdnn.bridges.tensorflow.precision.probe import joined, loaded_probe
from pengdnn.bridges.tensorflow.precision.search import affordable
from pengdnn.bridges.tensorflow.precision.storage import Table
from pengdnn.errors import PengDNNError
from pengdnn.ir import Graph
from pengdnn.jit.dtypes import DType
from pengdnn.precision import rewrite as precision
from pengdnn.precision.rewrite import Form

PRECISIONS = {"bf16": DType.BF16, "f16": DType.F16, "int8": DType.I8}
_NAMES = {dtype: name for name, dtype in PRECISIONS.items()}
# The final program orders some sums differently from the probe, which can flip a rounding.
_SHARE_OF_LIMIT = 0.95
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
    """A table's stored size, or a layer's packed size."""
    reason: str
    """Why it stays in f32, if it does."""


class Lowering:
    def __init__(
        self,
        plan: Plan,
        name: str,
        transcript: Transcript,
        requests: Mapping[str, list[Request]],
        max_error: float,
    ) -> None:
        self._parts = parts = Parts(plan, PRECISIONS[name])
        worth: dict[Saving, float] = {table: prod(table.shape) for table in parts.tables}
        for layer in parts.distinct_layers:
            for form in precision.forms_for(layer.shape, parts.dtype)[1:]:
                worth[layer, form] = prod(layer.shape)
        if not worth:
            reasons = "".join(
                f"; {table!r} stays, as {why}" for table, _, why in parts.fixed_tables[:1]
            )
            raise PengDNNError(f"no fused table or layer of the model can be in {name}{reasons}")

        with loaded_probe(parts) as probe:
            self._ranges = probe.calibrate(requests)
            probe.choose({}, ())
            # So that the limit hides no fault of the fusion.
            in_f32 = transcript.judge(transcript.replay(probe.server))

            def error_with(savings: Collection[Saving]) -> float:
                probe.choose(*_sorted(savings))
                pairs = zip(transcript.replay(probe.server, max_error).answers, in_f32, strict=True)
                errors = (_error(*pair) for pair in pairs if transcript.is_limited(pair[0]))
                return max(errors, default=0.0)

            chosen = affordable(worth, error_with, _SHARE_OF_LIMIT * max_error)
            if not chosen:
                error = error_with(worth)
                raise PengDNNError(
                    f"no table or layer can be in {name} within --max-error {max_error:g}. "
                    "With all of them, "
                    + (f"a score changes by {error:.2g}" if error < inf else _UNBOUNDED)
                )
        self._forms, self._tables = _sorted(chosen)

    def lower_regions(self) -> list[Graph]:
        """Their new graphs. Call it once, as it gives the plan's nodes the inputs to match."""
        parts, dtypes, graphs = self._parts, {t.name: t.dtype for t in self._tables}, []
        for graph, sources, layers, place in zip(
            parts.graphs, parts.sources, parts.layers, parts.plan.places, strict=True
        ):
            forms = [self._forms.get(layer, Form.NOTHING) for layer in layers]
            tables = {value: dtypes[name] for value, name in sources.items() if name in dtypes}
            graph = precision.lowered(graph, parts.dtype, forms, tables)
            if graph.inputs[-1] in graph.values():
                place.add_input(place.add_constant(joined(self._ranges, layers)))
            else:
                graph = replace(graph, inputs=graph.inputs[:-1])
            for table in self._tables:
                place.read_narrow(
                    table.name, table.narrow_type, partial(rows.widen, dtype=table.dtype)
                )
            graphs.append(graph)
        return graphs

    def write_checkpoint(self, copy: Path) -> None:
        if self._tables:
            storage.write_checkpoint(self._parts.plan.model, self._tables, copy)

    def retype(self, edited: SavedModel) -> None:
        if self._tables:
            storage.retype(edited, self._tables)

    def report(self) -> Iterator[Part]:
        def kept(kind: str, name: str, shape: tuple[int, int], reason: str) -> Part:
            size = prod(shape) * DType.F32.itemsize
            return Part(kind, name, shape, "f32", False, size, size, reason)

        def narrow(part: Part, dtype: DType, shape: tuple[int, int]) -> Part:
            size = prod(shape) * dtype.itemsize
            return replace(part, precision=_NAMES[dtype], bytes_after=size, reason="")

        yield from (kept("table", *fixed) for fixed in self._parts.fixed_tables)
        for table in self._parts.tables:
            part = kept("table", table.name, table.shape, _SENSITIVE)
            yield narrow(part, table.dtype, table.narrow_shape) if table in self._tables else part
        for layer in self._parts.distinct_layers:
            part = kept("layer", layer.name, layer.shape, _SENSITIVE)
            if form := self._forms.get(layer):
                part = narrow(part, self._parts.dtype, layer.shape)
            yield replace(part, int8_activations=form is Form.ACTIVATIONS_TOO)


def _error(narrow: Answer, in_f32: Answer) -> float:
    """A near-tie that falls the other way even in f32 is not the doing of any narrow part."""
    errors = narrow.errors()
    if not in_f32.is_alike:
        errors = replace(narrow, old=in_f32.new).errors()
    elif narrow.is_alike and (ties := in_f32.differing()).size:
        errors[ties] = np.minimum(errors, replace(narrow, old=in_f32.new).errors())[ties]
    return float(errors.max(initial=0))


def _sorted(savings: Collection[Saving]) -> tuple[dict[Layer, Form], list[Table]]:
    layers = (saving for saving in savings if isinstance(saving, tuple))
    tables = (saving for saving in savings if isinstance(saving, Table))
    return dict(sorted(layers, key=lambda pair: pair[1])), sorted(tables, key=lambda t: t.name)
