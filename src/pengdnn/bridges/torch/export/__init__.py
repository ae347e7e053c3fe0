"""Makes bundles of modules.

`whole` translates all of a trace, `guards` keeps it to the sizes for which it holds, and `source`
checks the result against eager mode.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from pengdnn.bridges.torch.capture.exported import exports_of
from pengdnn.bridges.torch.capture.optimized import snapshot_of
from pengdnn.bridges.torch.export.source import ModuleSource
from pengdnn.bridges.torch.export.whole import whole_of
from pengdnn.bundle.whole import Whole


@contextmanager
def opened(
    module: Any, calls: Sequence[tuple[Any, ...]], axes: Collection[int]
) -> Iterator[tuple[Whole, ModuleSource]]:
    """The first of the calls is the one to trace."""
    with torch.inference_mode(False), torch.no_grad():
        snapshot = snapshot_of(module)
        for tensor in *snapshot.parameters(), *snapshot.buffers():
            tensor.data = tensor.data.contiguous()
        whole = whole_of(snapshot, calls[0], exports_of(snapshot, calls[0], axes))
        yield whole, ModuleSource(snapshot, calls, whole)
