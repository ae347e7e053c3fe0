"""Makes bundles of SavedModels.

`flat` cuts one signature out, `whole` translates all of it, and `source` checks the result.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pengdnn.bridges.tensorflow.export.source import SavedModelSource
from pengdnn.bridges.tensorflow.export.whole import Translation
from pengdnn.bridges.tensorflow.model.limits import bounded_chains, check_limits
from pengdnn.bridges.tensorflow.model.saved_model import read_model
from pengdnn.bridges.tensorflow.model.serving import Server
from pengdnn.bridges.tensorflow.requests import read_requests
from pengdnn.bundle.export import Progress
from pengdnn.bundle.whole import Whole
from pengdnn.errors import PengDNNError
from pengdnn.requests.fitting import listed


@contextmanager
def opened(
    folder: Path, signature: str | None, inputs: Sequence[Path], progress: Progress
) -> Iterator[tuple[Whole, SavedModelSource]]:
    """By default it takes the first signature that the requests fit."""
    model = read_model(folder)
    check_limits(model)
    if signature is not None and signature not in model.signatures:
        raise PengDNNError(f"{folder} has no signature {signature!r}: {listed(model.signatures)}")
    wanted = {name: each for name, each in model.signatures.items() if signature in (None, name)}
    given = read_requests(inputs, wanted)
    name = next(name for name in wanted if name in given or not given)
    progress("Reading the model: translating it")
    with bounded_chains():
        translation = Translation(model, name)
        progress("Reading the model: loading it in TensorFlow")
        with Server(folder) as stock:
            source = SavedModelSource(model, stock, translation, given.get(name, []))
            yield translation.whole(stock), source
