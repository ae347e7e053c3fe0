"""Loads a bundle and runs it on NumPy arrays."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pengdnn.bundle.index import index_of
from pengdnn.bundle.manifest import Manifest, Port, described, read_manifest
from pengdnn.errors import PengDNNError
from pengdnn.native import _runtime
from pengdnn.requests.fitting import Misfit, check_names, converted, listed, objects
from pengdnn.threads import use_default_threads


class Model(_runtime.Bundle):
    """Call it with an array for each input, by keyword or in one dict. It gives a dict of arrays.

    Any number of threads may call it at once. A bad id raises IndexError, and any other bad
    request ValueError.
    """

    def __init__(self, manifest: Manifest, *source: Any) -> None:
        use_default_threads()
        try:
            super().__init__(*source)
        except RuntimeError as refusal:
            raise PengDNNError(str(refusal)) from None
        self._manifest, self._wanted = manifest, described(manifest.inputs)

    @property
    def inputs(self) -> dict[str, Port]:
        """Each has a `dtype` and a `shape`, with None for a size that is free."""
        return {port.name: port for port in self._manifest.inputs}

    @property
    def outputs(self) -> dict[str, Port]:
        return {port.name: port for port in self._manifest.outputs}

    def _conformed(self, /, *given: Mapping[str, Any], **named: Any) -> dict[str, NDArray[Any]]:
        if len(given) > 1 or not all(isinstance(each, Mapping) for each in given):
            raise TypeError(f"pass the inputs by name or in one dict: {listed(self._wanted)}")
        request = dict(*given, **named)
        try:
            check_names(request, self._wanted)
            if unknown := request.keys() - self._wanted.keys():
                raise Misfit(f"the model has no input {listed(unknown)}")
            return {name: self._array(name, request[name]) for name in self._wanted}
        except Misfit as misfit:
            raise ValueError(f"the request does not fit: {misfit}") from None

    def _array(self, name: str, given: Any) -> NDArray[Any]:
        wanted = self._wanted[name]
        if isinstance(given, list | tuple | str | bytes) and wanted.is_text:
            given = objects(name, given)  # An array of bytes would lose their trailing NULs.
        try:
            array = converted(name, np.asarray(given), wanted)
        except ValueError as error:
            raise Misfit(f"{name!r} is no array: {error}") from error
        return np.require(
            array.view(wanted.dtype) if not wanted.is_text else array, None, ["C", "A"]
        )


def load(folder: str | os.PathLike[str], *, check_all: bool = False) -> Model:
    """The model in a bundle that `pengdnn export` or `pengdnn.torch.export` wrote.

    Its tables are mapped from the file, and shared with other processes. Up to 256 MiB of weights
    are checked for damage, the smallest first, or all of them with `check_all`.
    Raises PengDNNError if the bundle is damaged, too new, or for another CPU.
    """
    path = Path(os.path.realpath(folder))  # A link may be moved to a new version meanwhile.
    return Model(read_manifest(path), os.fsencode(path), bool(check_all))


def unwritten(
    manifest: Manifest, programs: Sequence[bytes], weights: Sequence[NDArray[np.uint8]]
) -> Model:
    return Model(manifest, index_of(manifest), list(programs), tuple(weights))
