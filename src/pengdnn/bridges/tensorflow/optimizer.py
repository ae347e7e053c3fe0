"""The main job: plan, compile, write a copy, check it, and only then let it appear."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf

from pengdnn.bridges.tensorflow import op_library
from pengdnn.bridges.tensorflow.plan import Plan, Stay
from pengdnn.bridges.tensorflow.requests import read_request, sample_request, variations
from pengdnn.bridges.tensorflow.saved_model import (
    check_destination,
    read_model,
    staged_copy,
    write_protobuf,
)
from pengdnn.bridges.tensorflow.serving import Request, Server, first_line
from pengdnn.bridges.tensorflow.verify import Transcript
from pengdnn.errors import PengDNNError
from pengdnn.graph import compile_graph
from pengdnn.log import verbose
from pengdnn.measure.timing import interleaved, looped
from pengdnn.targets import Target, baseline_of, host_target, runs_here, target_named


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
    max_abs_error: float
    latency_before_us: float | None
    latency_after_us: float | None


def optimize(
    source: Path,
    destination: Path,
    inputs: Path | None,
    target_names: Iterable[str],
    progress: Callable[[str], None],
) -> Report:
    model = read_model(source)
    check_destination(source, destination)
    targets = _with_baselines([target_named(name) for name in target_names] or [host_target()])
    given = read_request(inputs, model.signatures) if inputs else {}
    op_library.register()

    progress("Finding regions")
    plan = Plan(model)
    progress("Loading the model in TensorFlow")
    with Server(source) as stock:
        transcript = Transcript(stock)
        requests, skipped = _requests(transcript, plan, given)
        if skipped:
            plan = Plan(model, requests)
        for stay in plan.stays:
            verbose(f"{len(stay.nodes)} x {stay.op} left to TensorFlow: {stay.reason}")

        # The op runs only its best image, so every other one is first checked alone. A model for
        # another architecture is checked through this CPU's code for the same regions.
        runnable = [target for target in targets if runs_here(target)]
        trials = [[t] for t in runnable or [host_target()] if runnable != [t]]
        programs = {}
        for target in dict.fromkeys([*targets, *(trial for (trial,) in trials)]):
            for number, region in enumerate(plan.regions):
                progress(f"Compiling region {number + 1} of {len(plan.regions)} for {target.name}")
                programs[number, target] = compile_graph(region.graph, target)

        errors, latency = [], (None, None)
        progress("Copying the model")
        with staged_copy(source, destination) as staged:
            for chosen in [*trials, targets]:
                images = [[programs[n, t] for t in chosen] for n in range(len(plan.regions))]
                write_protobuf(plan.apply(images), staged)
                if any(map(runs_here, chosen)):
                    progress(f"Checking {', '.join(t.name for t in chosen)} against the source")
                    with Server(staged) as optimized:
                        errors.append(transcript.largest_error(optimized))
                        if chosen is targets and requests:
                            progress("Measuring latency")
                            latency = _microseconds(
                                [stock, optimized], *next(iter(requests.items()))
                            )

    return Report(
        plan.nodes_before,
        plan.nodes_after,
        len(plan.regions),
        [region.ops for region in plan.regions],
        plan.stays,
        {target.name: target in runnable for target in targets},
        skipped,
        max(errors),
        *latency,
    )


def _with_baselines(targets: list[Target]) -> list[Target]:
    return list(dict.fromkeys([*targets, *map(baseline_of, targets)]))


def _requests(
    transcript: Transcript, plan: Plan, given: Mapping[str, Request]
) -> tuple[dict[str, Request], dict[str, str]]:
    """One for each signature that needs checking, or the reason why there is none."""
    requests, skipped, signatures = {}, {}, plan.model.signatures
    for name in [*given, *(n for n in signatures if n in plan.signatures and n not in given)]:
        try:
            if name in given:
                transcript.run(name, given[name])
                requests[name] = given[name]
            else:
                requests[name] = sample_request(
                    transcript.run, name, signatures[name], plan.id_limits
                )
        except tf.errors.OpError as error:
            skipped[name] = f"the source model rejects the request: {first_line(error)}"
        except PengDNNError as error:
            skipped[name] = str(error)
        else:
            for variation in variations(requests[name], signatures[name]):
                with suppress(tf.errors.OpError):
                    transcript.run(name, variation)
    if skipped and not set(requests) & set(given or requests):
        raise PengDNNError(next(iter(skipped.values())))
    return requests, skipped


def _microseconds(servers: list[Server], signature: str, request: Request) -> tuple[Any, ...]:
    seconds = interleaved({server: looped(server.bind(signature, request)) for server in servers})
    return tuple(1e6 * seconds[server] for server in servers)
