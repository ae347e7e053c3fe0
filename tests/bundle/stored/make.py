"""Writes a bundle in today's format, for every later version to load and run.

    PYTHONPATH=tests python tests/bundle/stored/make.py

Run it once when a new format is released. It never replaces a folder that exists.
"""

import tempfile
from pathlib import Path

import numpy as np

from pengdnn.bundle.manifest import FORMAT
from pengdnn.targets import TARGETS
from support import bundles
from support.models import Loaded

if __name__ == "__main__":
    folder, request = Path(__file__).with_name(f"format{FORMAT}"), bundles.request(19)
    with tempfile.TemporaryDirectory() as scratch:
        source, targets = bundles.ranker(scratch), [TARGETS["avx2"], TARGETS["neon"]]
        bundles.bundled(source, request, folder, targets=targets)
        np.save(folder.with_suffix(".npy"), Loaded(source)(request)[0])
