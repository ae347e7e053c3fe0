"""Repeats the export's check later, on the CPU that will serve. It reads every byte too."""

from pathlib import Path

from pengdnn.bundle.manifest import read_manifest
from pengdnn.bundle.model import load
from pengdnn.bundle.sample import ANSWERS, read_arrays, sample_file
from pengdnn.bundle.whole import Source, Whole
from pengdnn.errors import PengDNNError
from pengdnn.precision.accuracy import Recheck, changes
from pengdnn.precision.answers import Answer, Call, largest_error
from pengdnn.requests.labels import Labels


def against_source(
    folder: Path, whole: Whole, source: Source, labels: Labels, max_error: float | None
) -> Recheck:
    manifest, model = read_manifest(folder), load(folder, check_all=True)
    if (whole.inputs, [each.name for each in whole.graph.declared]) != (
        manifest.inputs,
        [*model.outputs],
    ):
        raise PengDNNError(f"{folder} has other inputs or outputs than the source")
    answers = source.check(model, gate := max_error or manifest.max_error)
    counts = {manifest.signature: len(source.given)}
    return Recheck(counts, gate, largest_error(answers), changes(answers, labels), source.notes)


def against_stored_answers(folder: Path, max_error: float | None) -> Recheck:
    """It needs no framework."""
    manifest, model = read_manifest(folder), load(folder, check_all=True)
    (request,) = read_arrays([sample_file(folder)], manifest.signature, manifest.inputs)
    (stored,) = read_arrays([sample_file(folder, ANSWERS)], manifest.signature, manifest.outputs)
    call, gate = Call(manifest.signature, request, None, True), max_error or manifest.max_error
    answers = [
        Answer(call, position, name, stored[name], array, gate)
        for position, (name, array) in enumerate(model(request).items())
    ]
    for answer in answers:
        if not answer.agrees and (answer.is_score or not gate):
            raise PengDNNError(
                f"on this CPU, {answer.output!r} is not what it was at the export: "
                + answer.describe(answer.differing())
            )
    return Recheck({manifest.signature: 1}, gate, largest_error(answers), changes(answers, {}), [])
