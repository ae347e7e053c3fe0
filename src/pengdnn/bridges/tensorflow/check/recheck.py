"""Repeats the optimizer's check later: on other requests, and on the CPU that will serve."""

from collections.abc import Callable, Sequence
from pathlib import Path

from pengdnn.bridges.tensorflow import op_library
from pengdnn.bridges.tensorflow.check import Transcript
from pengdnn.bridges.tensorflow.model.limits import check_limits
from pengdnn.bridges.tensorflow.model.saved_model import EXTRA_ASSETS, SavedModel, read_model
from pengdnn.bridges.tensorflow.model.serving import Server
from pengdnn.bridges.tensorflow.requests import read_requests
from pengdnn.errors import PengDNNError
from pengdnn.precision.accuracy import Recheck, changes
from pengdnn.precision.answers import largest_error
from pengdnn.precision.gate import read_gate
from pengdnn.requests.labels import read_labels

GATE_FILE = Path(EXTRA_ASSETS, "pengdnn.json")


def recheck(
    source: Path,
    optimized: Path,
    inputs: Sequence[Path],
    labels: Path | None,
    max_error: float | None,
    progress: Callable[[str], None],
) -> Recheck:
    old, new = read_model(source), read_model(optimized)
    check_limits(old)
    _check_pair(old, new)
    given, truth = read_requests(inputs, old.signatures), read_labels(labels)
    max_error = max_error or read_gate(optimized / GATE_FILE)
    op_library.register()

    progress("Running the source model")
    with Server(source) as stock:
        transcript = Transcript(old, stock)
        for name, requests in given.items():
            try:
                transcript.run_given(name, requests)
            except PengDNNError as error:
                raise PengDNNError(f"{error}{transcript.cause_of_rejection()}") from error
            transcript.run_variations(name, requests[0])
        for name, (first, *_) in given.items() if max_error is None else ():
            transcript.run_probes(name, first)
        progress("Running the optimized model")
        with Server(optimized) as fast:
            replay = transcript.replay(fast, max_error)
        del fast  # Its weights make room for those that judging may load.
        answers = transcript.judge(replay)
    counts = {name: len(given.get(name, ())) for name in old.signatures}
    outputs = changes(answers, truth)
    return Recheck(counts, max_error, largest_error(answers), outputs, transcript.notes)


def _check_pair(old: SavedModel, new: SavedModel) -> None:
    def interface(model: SavedModel, name: str) -> object:
        signature = model.signatures.get(name)
        sides = (signature.inputs, signature.outputs) if signature else ()
        return [{key: info.dtype for key, info in side.items()} for side in sides]

    if not new.uses(op_library.OP_NAME):
        hint = ". The source model comes first" if old.uses(op_library.OP_NAME) else ""
        raise PengDNNError(f"{new.folder} has no fused region to check{hint}")
    for name in old.signatures:
        if interface(old, name) != interface(new, name):
            raise PengDNNError(f"{new.folder} has no signature {name!r} like {old.folder}'s")
