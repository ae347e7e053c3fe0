"""Models that earlier versions wrote must keep running."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from pengdnn.jit.program import FORMAT_VERSION
from support.models import Loaded

STORED = Path(__file__).with_name("stored")


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize(("precision", "limit"), [("f32", 1e-6), ("int8", 0.01)])
def test_a_stored_model_gives_stock_tensorflows_reply(version, precision, limit):
    folder = STORED / f"format{version}"
    request, reply = (dict(np.load(folder / name)) for name in ("request.npz", "reply.npz"))
    session, eager = Loaded(folder / precision), tf.saved_model.load(folder / precision)
    assert session.executed_ops(request)["PengDnnRegion"] == 1
    by_name = eager.signatures["serving_default"](**{k: tf.constant(x) for k, x in request.items()})
    for key, in_session in zip(sorted(reply), session(request), strict=True):
        np.testing.assert_allclose(in_session, reply[key], rtol=0, atol=limit)
        np.testing.assert_array_equal(by_name[key], in_session)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"indices\[0\] = -1 is not in"):
        session(request | {"ids": np.full_like(request["ids"], -1)})
