"""Reports the writes to weights that their version counters miss.

Fused optimizers count nothing, and hand-written ones often write through `.data`. The counters are
left as they are, since raising them would make autograd refuse code that runs without pengdnn.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

Report = Callable[[Iterable[Any]], None]

_FUSED_STEPS = "_fused_adagrad_", "_fused_adam_", "_fused_adamw_", "_fused_sgd_"
# Every call passes this key, in any mode and on any device, and these ops have no kernel for it.
_KEY = torch._C.DispatchKey.BackendSelect
_library = torch.library.Library("aten", "IMPL", _KEY.name)


def report_uncounted_writes(report: Report) -> None:
    """After each step of any optimizer, and each direct call of a fused one's op."""
    register_optimizer_step_post_hook(partial(_after_step, report))
    for name in _FUSED_STEPS:
        overloads = getattr(torch.ops.aten, name)
        for op in (getattr(overloads, overload) for overload in overloads.overloads()):
            _library.impl(op, partial(_fused_step, report, op), with_keyset=True)


def _after_step(report: Report, optimizer: Any, *_: object) -> None:
    if not torch.compiler.is_compiling():  # A compiled step counts its writes.
        report(weight for group in optimizer.param_groups for weight in group["params"])


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _fused_step(report: Report, op: Any, keys: Any, weights: Any, *rest: Any, **named: Any) -> None:
    try:
        op.redispatch(keys.remove(_KEY), weights, *rest, **named)
    finally:
        report(weights)
