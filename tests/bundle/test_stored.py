"""Bundles of every released format still give TensorFlow's scores."""

from pathlib import Path

import numpy as np
import pytest

import pengdnn
from pengdnn.bundle.manifest import FORMAT
from pengdnn.bundle.sample import first_request


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_it_loads_and_runs(cli, number):
    folder = Path(__file__).parent / f"stored/format{number}"
    scores = pengdnn.load(folder)(first_request(folder, None))["y00"]
    np.testing.assert_allclose(scores, np.load(folder.with_suffix(".npy")), 1e-5)
    assert "agree within" in cli("verify", folder)
