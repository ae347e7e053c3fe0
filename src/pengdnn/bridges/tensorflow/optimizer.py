"""The main job: plan, compile, write a copy, check it, and only then let it appear."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pengdnn.bridges.tensorflow import op_library
from pengdnn.bridges.tensorflow.check import Transcript
from pengdnn.bridges.tensorflow.check.recheck import GATE_FILE
from pengdnn.bridges.tensorflow.check.samples import sample_request
from pengdnn.bridges.tensorflow.model.limits import bounded_chains
from pengdnn.bridges.tensorflow.model.saved_model import (
    read_model,
    staged_copy,
    write_protobuf,
)
from pengdnn.bridges.tensorflow.model.serving import Server
from pengdnn.bridges.tensorflow.plan import Plan, Stay
from pengdnn.bridges.tensorflow.precision import storage
from pengdnn.bridges.tensorflow.precision.host import SavedModelHost
from pengdnn.bridges.tensorflow.requests import read_requests
from pengdnn.bridges.tensorflow.write.warm_up import write_warm_up
from pengdnn.compiler import compile_graph
from pengdnn.errors import PengDNNError
from pengdnn.folders import check_destination
from pengdnn.ir import Graph
from pengdnn.log import verbose
from pengdnn.measure.timing import interleaved, looped
from pengdnn.precision.accuracy import Change, changes
from pengdnn.precision.answers import largest_error
from pengdnn.precision.gate import limit_for, write_gate
from pengdnn.precision.lowering import Lowering, Part
from pengdnn.requests.fitting import Request, rows_of
from pengdnn.requests.labels import read_labels
from pengdnn.targets import Target, host_target, runs_here, target_named, with_baselines

# A file with more is a data set, and its latency is taken on some of its rows.
_MOST_TIMED_ROWS = 4096


@dataclass(frozen=True)
class Options:
    inputs: Sequence[Path] = ()
    targets: Iterable[str] = ()
    precision: str = "f32"
    max_error: float | None = None
    labels: Path | None = None


@dataclass(frozen=True)
class Report:
    nodes_before: int
    """The nodes that the signatures run, with called functions counted as if inlined."""
    nodes_after: int
    regions: int
    fused: list[dict[str, int]]
    """For each region, how many nodes of each op it replaces."""
    left: list[Stay]
    targets: dict[str, bool]
    """Whether each was run and checked on this machine."""
    skipped_signatures: dict[str, str]
    """Those for which there was no request, with the reason. Their own nodes were left alone."""
    warm_up_signatures: list[str]
    """Those for which a warm-up request was written."""
    precision: str
    parts: list[Part]
    """At lower precision, each table and layer."""
    bytes_before: int
    bytes_after: int
    max_abs_error: float
    outputs: list[Change]
    """How far each output moved on the given requests."""
    source: str
    """The folder that was read: of several numbered versions, the highest."""
    latency_rows: int | None = None
    latency_before_us: float | None = None
    latency_after_us: float | None = None
    notes: list[str] = field(default_factory=list)
    """Differences from the source that the check accepted."""


@bounded_chains()
def optimize(
    source: Path, destination: Path, options: Options, progress: Callable[[str], None]
) -> Report:
    gate = limit_for(
        options.precision,
        options.max_error,
        has_requests=bool(options.inputs),
        has_labels=bool(options.labels),
    )
    model = read_model(source)
    check_destination(destination, source)
    targets = with_baselines(map(target_named, options.targets))
    given, labels = read_requests(options.inputs, model.signatures), read_labels(options.labels)
    progress("Reading the model: finding regions")
    plan = Plan(model)
    op_library.register()

    progress("Reading the model: loading it in TensorFlow")
    with Server(source) as stock:
        transcript = Transcript(model, stock)
        requests, skipped = _requests(transcript, plan, given)
        if skipped:
            plan = Plan(model, requests)
        for stay in plan.stays:
            verbose(f"{len(stay.nodes)} x {stay.op} left to TensorFlow: {stay.reason}")

        graphs, lowering = [region.graph for region in plan.regions], None
        host = SavedModelHost(plan, transcript)
        if gate:
            progress(f"Finding what can be in {options.precision}")
            lowering = Lowering(host, options.precision, requests, gate, targets)
            graphs = host.lower_regions(lowering)

        # The op runs only its best image, so every other one is first checked alone. A model for
        # another architecture is checked through this CPU's code for the same regions.
        runnable = [target for target in targets if runs_here(target)]
        trials = [[t] for t in runnable or [host_target()] if runnable != [t]]
        programs = _compile(graphs, [*targets, *(trial for (trial,) in trials)], progress)

        errors, latency = [], {}
        progress("Copying the model")
        with staged_copy(source, destination) as staged:
            if gate and lowering:
                host.write_checkpoint(lowering.tables, staged)
                write_gate(staged / GATE_FILE, options.precision, gate)
            for chosen in [*trials, targets]:
                edited = plan.apply([[each[target] for target in chosen] for each in programs])
                if lowering:
                    storage.retype(edited, lowering.tables)
                write_protobuf(edited, staged)
                if any(map(runs_here, chosen)):
                    progress(f"Checking against the source: {', '.join(t.name for t in chosen)}")
                    with Server(staged) as optimized:
                        replay = transcript.replay(optimized, gate)
                        if chosen is targets and requests:
                            progress("Measuring latency")
                            latency = _latency(stock, optimized, next(iter(requests)), transcript)
                    del optimized  # Its weights make room for those that judging may load.
                    answers = transcript.judge(replay)
                    errors.append(largest_error(answers))
                    outputs = changes(answers, labels)
            smallest = {
                name: min(transcript.accepted(name), key=_warming_cost) for name in requests
            }
            warmed = write_warm_up(model, stock, smallest, staged)

    return Report(
        nodes_before=plan.nodes_before,
        nodes_after=plan.nodes_after,
        regions=len(plan.regions),
        fused=[region.ops for region in plan.regions],
        left=plan.stays,
        targets={target.name: target in runnable for target in targets},
        skipped_signatures=skipped,
        warm_up_signatures=warmed,
        precision=options.precision,
        parts=list(lowering.report()) if lowering else [],
        bytes_before=_size(source),
        bytes_after=_size(destination),
        max_abs_error=max(errors),
        outputs=outputs,
        source=str(source),
        notes=transcript.notes,
        **latency,
    )


def _requests(
    transcript: Transcript, plan: Plan, given: Mapping[str, list[Request]]
) -> tuple[dict[str, list[Request]], dict[str, str]]:
    """Requests for each signature that needs checking, or the reason why there are none."""
    requests, skipped, signatures = {}, {}, plan.model.signatures
    for name in [*given, *(n for n in signatures if n in plan.signatures and n not in given)]:
        try:
            if name in given:
                transcript.run_given(name, given[name])
                requests[name] = given[name]
            else:
                sample = sample_request(transcript.run, name, signatures[name], plan.id_limits)
                requests[name] = [sample]
        except PengDNNError as error:
            skipped[name] = str(error)
        else:
            transcript.run_variations(name, requests[name][0])
    if skipped and not set(requests) & set(given or requests):
        raise PengDNNError(next(iter(skipped.values())) + transcript.cause_of_rejection())
    for name, (first, *_) in requests.items():
        transcript.run_probes(name, first)
    return requests, skipped


def _compile(
    graphs: list[Graph], targets: list[Target], progress: Callable[[str], None]
) -> list[dict[Target, bytes]]:
    programs: list[dict[Target, bytes]] = [{} for _ in graphs]
    for target in dict.fromkeys(targets):
        for number, graph in enumerate(graphs):
            progress(f"Compiling regions: {number + 1} of {len(graphs)} for {target.name}")
            programs[number][target] = compile_graph(graph, target)
    return programs


def _latency(stock: Server, optimized: Server, name: str, transcript: Transcript) -> dict[str, Any]:
    request = min(transcript.accepted(name), key=lambda each: rows_of(each) > _MOST_TIMED_ROWS)
    seconds = interleaved({side: looped(side.bind(name, request)) for side in (stock, optimized)})
    return {
        "latency_rows": rows_of(request),
        "latency_before_us": 1e6 * seconds[stock],
        "latency_after_us": 1e6 * seconds[optimized],
    }


def _warming_cost(request: Request) -> float:
    """Fewer rows are better: one packs all the weights, and stores less of the user's data."""
    return rows_of(request) or float("inf")


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
