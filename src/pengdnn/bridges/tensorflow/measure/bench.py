"""Loads SavedModels that take the same request, to be timed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import tensorflow as tf

from pengdnn.bridges.tensorflow import op_library
from pengdnn.bridges.tensorflow.check.samples import sample_request
from pengdnn.bridges.tensorflow.model.saved_model import read_model
from pengdnn.bridges.tensorflow.model.serving import Server, first_line
from pengdnn.bridges.tensorflow.plan import Plan
from pengdnn.bridges.tensorflow.requests import read_request
from pengdnn.errors import PengDNNError


@contextmanager
def calls_of(
    folders: Sequence[Path], inputs: Path | None, threads: int | None, clients: int
) -> Iterator[list[Callable[[], object]]]:
    models = [read_model(folder) for folder in folders]
    given = read_request(inputs, models[0].signatures) if inputs else {}
    name = next(iter(given or models[0].signatures))
    signature = models[0].signatures[name]
    for model in models:
        if name not in model.signatures or set(model.signatures[name].inputs) != set(
            signature.inputs
        ):
            raise PengDNNError(f"{model.folder} has no signature {name!r} like {folders[0]}'s")
        if model.uses(op_library.OP_NAME):
            op_library.register()

    with ExitStack() as stack:
        servers = [stack.enter_context(Server(folder, threads, clients)) for folder in folders]
        if given:
            request = given[name]
        else:
            limits = {node: n for model in models for node, n in Plan(model).id_limits.items()}
            request = sample_request(servers[0].run, name, signature, limits)
        try:
            yield [server.bind(name, request) for server in servers]
        except tf.errors.OpError as error:
            raise PengDNNError(f"a model rejects the request: {first_line(error)}") from error
