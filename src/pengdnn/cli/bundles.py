"""What `explain` says of a bundle."""

from collections.abc import Sequence
from pathlib import Path

from pengdnn.bundle.manifest import Port, read_manifest
from pengdnn.bundle.model import load
from pengdnn.bundle.sample import REQUEST, first_request
from pengdnn.cli import output, reports
from pengdnn.errors import PengDNNError
from pengdnn.measure.timing import interleaved, looped
from pengdnn.requests.fitting import rows_of

_LARGEST_FEW = 6


def explain_bundle(folder: Path, inputs: Path | None) -> None:
    manifest = read_manifest(folder)
    limit = f", within {manifest.max_error:g}" if manifest.max_error else ""
    output.say(f"{manifest.framework}'s {manifest.signature!r}, in {manifest.precision}{limit}.")
    output.say(f"One program: {output.counted(manifest.operations)}")
    output.say(output.listed("Target", manifest.targets))
    weights = sorted(manifest.weights, key=lambda weight: -weight.bytes)
    sides: dict[str, Sequence[Port]] = {
        "Input": manifest.inputs,
        "Output": manifest.outputs,
        "Weight": weights[:_LARGEST_FEW],
    }
    output.table(
        ("", "Name", "Type", "Shape"),
        [
            (side, port.name, port.type, str(list(port.shape)).replace("None", "?"))
            for side, ports in sides.items()
            for port in ports
        ],
    )
    output.say(f"{len(weights)} weights in all, of {sum(w.bytes for w in weights) / 1e6:,.2f} MB.")
    reports.show_batching(manifest.not_batched_because)
    for note in manifest.notes:
        output.say(note)
    if not (inputs or (folder / REQUEST).is_file()):
        return
    request = first_request(folder, inputs)
    try:
        model = load(folder)
        (seconds,) = interleaved({0: looped(model, request)}).values()
    except (PengDNNError, ValueError, IndexError) as error:
        output.say(f"It was not timed: {error}")
    else:
        output.say(f"Batch {rows_of(request)} takes {1e6 * seconds:,.1f} us on {model.target}.")
