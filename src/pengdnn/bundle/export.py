"""Compiles a whole model or reuses a bundle's code, checks it, and only then lets it appear."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from pengdnn.bundle import batching, narrowing
from pengdnn.bundle.drafts import Draft
from pengdnn.bundle.fingerprint import fingerprint
from pengdnn.bundle.manifest import Manifest, Port, read_manifest
from pengdnn.bundle.model import load
from pengdnn.bundle.sample import write_sample
from pengdnn.bundle.whole import Source, Whole
from pengdnn.compiler import compile_graph
from pengdnn.errors import PengDNNError
from pengdnn.folders import staged
from pengdnn.measure.timing import interleaved, looped
from pengdnn.precision.accuracy import Change, changes
from pengdnn.precision.answers import largest_error
from pengdnn.precision.lowering import Part
from pengdnn.requests.fitting import rows_of
from pengdnn.requests.labels import Labels
from pengdnn.targets import Target, host_target, runs_here, with_baselines

Progress = Callable[[str], None]

_MOST_SAMPLE_ROWS = 32


@dataclass(frozen=True)
class Settings:
    targets: Iterable[Target] = ()
    precision: str = "f32"
    max_error: float | None = None
    """The limit, for a lower precision."""
    labels: Labels = field(default_factory=dict)


@dataclass(frozen=True)
class BundleReport:
    inputs: list[Port]
    targets: dict[str, bool]
    """Whether each was run and checked on this machine."""
    not_batched_because: str
    precision: str
    parts: list[Part]
    """At lower precision, each table and layer. Empty after a refresh, which changes none."""
    bytes: int
    max_abs_error: float
    outputs: list[Change]
    """How far each output moved on the given requests."""
    latency_rows: int
    latency_before_us: float
    latency_after_us: float
    notes: list[str]


def export(
    whole: Whole, source: Source, destination: Path, settings: Settings, progress: Progress
) -> BundleReport:
    digest, parts = fingerprint(whole), list[Part]()
    obstacle = batching.why_not_batched(whole, source.given)
    targets, programs = with_baselines(settings.targets), dict[str, bytes]()
    if settings.max_error:
        progress(f"Finding what can be in {settings.precision}")
        whole, parts = narrowing.narrowed(
            whole, source, settings.precision, settings.max_error, targets
        )
    for target in targets:
        progress(f"Compiling: for {target.name}")
        # This CPU's may be a baseline with extensions, beside the plain one.
        is_extended = any(t.name == target.name for t in targets[len(programs) + 1 :])
        name = "+".join([target.name, *target.extensions * is_extended])
        programs[name] = compile_graph(whole.graph, target)
    # One for another architecture is checked through this CPU's code for the same graph.
    trials = {n: programs[n] for n, t in zip(programs, targets, strict=True) if runs_here(t)}
    trials = trials or {host_target().name: compile_graph(whole.graph, host_target())}
    draft = Draft(whole, programs)
    draft.manifest = replace(
        draft.manifest,
        not_batched_because=obstacle,
        precision=settings.precision,
        max_error=settings.max_error,
        fingerprint=digest,
    )
    report = _published(draft, trials, source, destination, settings.labels, progress)
    return replace(report, parts=parts)


def refresh(
    folder: Path, whole: Whole, source: Source, destination: Path, progress: Progress
) -> BundleReport:
    old = read_manifest(folder)
    load(folder, check_all=old.precision != "f32")
    if fingerprint(whole) != old.fingerprint:
        raise PengDNNError(
            f"the model's graph is not the one in {folder}: {_difference(whole, old)}. "
            "Export it anew"
        )
    files = zip(old.targets, old.programs, strict=True)
    programs = {target: (folder / file.name).read_bytes() for target, file in files}
    draft = Draft(narrowing.narrowed_like(whole, old, folder), programs)
    new = draft.manifest
    draft.manifest = replace(old, notes=new.notes, weights=new.weights)
    trials = {name: program for name, program in programs.items() if _runs(draft, program)}
    return _published(draft, trials, source, destination, {}, progress)


def _runs(draft: Draft, program: bytes) -> bool:
    try:
        draft.model(program)
    except PengDNNError:
        return False
    return True


def _difference(whole: Whole, old: Manifest) -> str:
    new = Draft(whole, {}).manifest
    for side, before, now in (
        ("inputs", old.inputs, new.inputs),
        ("outputs", old.outputs, new.outputs),
    ):
        if changed := {port.name for port in set(before) ^ set(now)}:
            return f"its {side} differ in {min(changed)!r}"
    for op in sorted(old.operations | new.operations):
        if (was := old.operations.get(op, 0)) != (now_has := new.operations.get(op, 0)):
            return f"it has {now_has} of {op} in place of {was}"
    for stored, weight in zip(old.weights, new.weights, strict=False):
        if stored.shape != weight.shape and stored.type == weight.type and len(weight.shape) > 1:
            return f"{weight.name!r} has shape {weight.shape} in place of {stored.shape}"
    return "a constant, a size or a connection differs, or another pengdnn made the bundle"


def _published(
    draft: Draft,
    trials: dict[str, bytes],
    source: Source,
    destination: Path,
    labels: Labels,
    progress: Progress,
) -> BundleReport:
    """`trials` are the programs that run here, by target."""
    gate, errors = draft.manifest.max_error, []
    for target, program in trials.items():
        progress(f"Checking against the source: {target}")
        answers = source.check(draft.model(program), gate)
        errors.append(largest_error(answers))
    model, sample = draft.model(*trials.values()), source.sample
    seconds = interleaved({0: looped(source.bind(sample)), 1: looped(model, sample)}, turns=7)
    draft.note(source.notes)
    if not draft.manifest.not_batched_because:
        sample = {name: array[:_MOST_SAMPLE_ROWS] for name, array in sample.items()}
        obstacle = batching.why_not_in_practice(model, sample, gate)
        draft.manifest = replace(draft.manifest, not_batched_because=obstacle)
        sample = source.sample if obstacle else sample
    manifest = draft.manifest
    report = BundleReport(
        inputs=manifest.inputs,
        targets={name: name in trials for name in manifest.targets},
        not_batched_because=manifest.not_batched_because,
        precision=manifest.precision,
        parts=[],
        bytes=sum(x.bytes for x in manifest.weights) + sum(x.bytes for x in manifest.programs),
        max_abs_error=max(errors),
        outputs=changes(answers, labels),
        latency_rows=rows_of(source.sample),
        latency_before_us=1e6 * seconds[0],
        latency_after_us=1e6 * seconds[1],
        notes=manifest.notes,
    )
    progress("Writing the bundle")
    with staged(destination) as folder:
        draft.write(folder)
        write_sample(folder, manifest, sample, model(sample))
        if any(report.targets.values()):
            load(folder, check_all=True)
    return report
