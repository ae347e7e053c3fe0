"""A bundle's contents, before they are written."""

import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from pengdnn.bundle import manifest as manifests
from pengdnn.bundle.index import index_of
from pengdnn.bundle.manifest import File, Manifest, Port
from pengdnn.bundle.model import Model, unwritten
from pengdnn.bundle.weights import laid_out, write_weights
from pengdnn.bundle.whole import Whole


class Draft:
    def __init__(self, whole: Whole, programs: Mapping[str, bytes]) -> None:
        """`programs` are by target. The manifest is that of an f32 model, and can be replaced."""
        self.programs, self._weights = programs, laid_out(whole.arrays())
        outputs = zip(whole.graph.declared, whole.graph.outputs, strict=True)
        self.manifest = Manifest(
            framework=whole.framework,
            signature=whole.signature,
            inputs=whole.inputs,
            outputs=[Port.of(output.name, x.dtype, x.shape) for output, x in outputs],
            not_batched_because="",
            precision="f32",
            max_error=None,
            notes=whole.notes,
            operations=whole.operations,
            fingerprint="",
            programs=[File(f"{t}.program", len(x), zlib.crc32(x)) for t, x in programs.items()],
            arguments=whole.arguments(),
            weights=[weight.record for weight in self._weights],
        )

    def model(self, *programs: bytes) -> Model:
        """With the best of these programs, or else of its own."""
        contents = [weight.content for weight in self._weights]
        return unwritten(self.manifest, programs or list(self.programs.values()), contents)

    def note(self, notes: list[str]) -> None:
        self.manifest = replace(self.manifest, notes=[*dict.fromkeys(self.manifest.notes + notes)])

    def write(self, folder: Path) -> None:
        write_weights(folder, self._weights)
        for file, program in zip(self.manifest.programs, self.programs.values(), strict=True):
            (folder / file.name).write_bytes(program)
        (folder / manifests.FILE).write_bytes(self.manifest.text())
        (folder / manifests.INDEX_FILE).write_bytes(index_of(self.manifest))
