"""The model repository that Triton polls. It shows one version: the newest bundle that is sound."""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path

from pengdnn.bridges.model_folders import highest_version
from pengdnn.bundle.manifest import read_manifest
from pengdnn.bundle.model import load
from pengdnn.errors import PengDNNError
from pengdnn.triton.configuration import configuration


class Repository:
    def __init__(self, source: Path, work: Path, instances: int) -> None:
        """`source` is a bundle, a link to one, or a folder of numbered ones."""
        self.name, self.folder = Path(os.path.abspath(source)).name, work / "models"  # noqa: PTH100
        self._source, self._work, self._instances = source, work, instances
        self._model, self.version = self.folder / self.name, 0
        self._seen: object = None
        self._held: list[ExitStack] = []
        self._model.mkdir(parents=True)
        self.bundle = highest_version(source)
        self.manifest = read_manifest(self.bundle)
        self._configuration = configuration(self.manifest, instances)
        (self._model / "config.pbtxt").write_text(self._configuration)
        self.update()

    def update(self) -> bool:
        """Whether there is a new version. Raises for a bad one, once until it changes again."""
        bundle = highest_version(self._source)
        files = {file: file.stat() for file in bundle.resolve().iterdir() if file.is_file()}
        state = {file: (x.st_ino, x.st_size, x.st_mtime_ns) for file, x in files.items()}
        if state == self._seen:
            return False
        self._seen, new = state, self._work / "new"
        shutil.rmtree(new, ignore_errors=True)
        new.mkdir()
        with ExitStack() as opened:
            for file in files:  # Held open, so that removing the bundle cannot unload the model.
                descriptor = opened.enter_context(file.open("rb")).fileno()
                (new / file.name).symlink_to(f"/proc/{os.getpid()}/fd/{descriptor}")
            load(bundle, check_all=True)
            if configuration(read_manifest(new), self._instances) != self._configuration:
                raise PengDNNError(
                    f"{bundle} has other inputs or outputs, or is batched differently, which "
                    "clients would notice. Serve it under another name"
                )
            self._held.append(opened.pop_all())
        number = int(bundle.name) if bundle != self._source else 0
        self._replace(new, number if number and number != self.version else self.version + 1)
        self.bundle = bundle
        return True

    def _replace(self, new: Path, version: int) -> None:
        new.rename(self._model / str(version))
        if self.version:
            (self._model / str(self.version)).rename(new)
        self.version = version
        while len(self._held) > 2:  # Triton may still be loading the one before.
            self._held.pop(0).close()
