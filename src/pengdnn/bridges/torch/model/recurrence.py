"""PyTorch's recurrent layers as an op of ours. Its own are written out step by step when traced."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

CELLS = {getattr(torch._VF, name): name for name in ("gru", "lstm", "rnn_tanh", "rnn_relu")}

_LIBRARY = torch.library.Library("pengdnn", "FRAGMENT")
_LIBRARY.define(
    "recurrent(str cell, Tensor x, Tensor[] firsts, Tensor[] weights, Tensor? lengths) -> Tensor[]"
)


def _in_pytorch(
    cell: str, x: Any, firsts: list[Any], weights: list[Any], lengths: Any
) -> list[Any]:
    """One layer in one direction: the last states, and the first of them at every step."""
    states, steps = firsts, []
    for step, inputs in enumerate(x.unbind(1)):
        run = getattr(torch._VF, f"{cell}_cell")
        news = run(inputs, states, *weights) if cell == "lstm" else [run(inputs, *states, *weights)]
        is_run = torch.tensor(True) if lengths is None else (step < lengths)[:, None]
        states = [new.where(is_run, old) for new, old in zip(news, states, strict=True)]
        steps.append(news[0].where(is_run, 0))
    return [*states, torch.stack(steps, 1)]


def _traced(cell: str, x: Any, firsts: list[Any], weights: list[Any], lengths: Any) -> list[Any]:
    shapes = [*(first.shape for first in firsts), (*x.shape[:2], firsts[0].shape[1])]
    return list(map(x.new_empty, shapes))


_LIBRARY.impl("recurrent", _in_pytorch, "CPU")
torch.library.register_fake("pengdnn::recurrent", _traced, lib=_LIBRARY)


def substitute_for(function: object, arguments: Sequence[Any]) -> partial[Any] | None:
    """For a call of one of `CELLS` on a padded batch, in inference. It takes the same arguments."""
    if function not in CELLS or len(arguments) != 9 or not isinstance(arguments[3], bool):
        return None
    _, _, weights, has_biases, count, dropout, is_training, is_two_way, _ = arguments
    has_projections = len(weights) != count * (1 + is_two_way) * (2 + 2 * has_biases)
    return (
        None if has_projections or (dropout and is_training) else partial(layers, CELLS[function])
    )


def layers(
    cell: str,
    x: Any,
    firsts: Any,
    weights: Sequence[Any],
    has_biases: bool,
    count: int,
    dropout: float,
    is_training: bool,
    is_two_way: bool,
    is_batch_first: bool,
    lengths: Any = None,
) -> tuple[Any, ...]:
    x, firsts = x if is_batch_first else x.transpose(0, 1), firsts if cell == "lstm" else [firsts]
    if lengths is not None:
        torch._check(lengths.shape[0] == x.shape[0])
    ways, each, lasts = 1 + is_two_way, 2 + 2 * has_biases, []
    for layer in range(count):
        outputs = []
        for number in range(layer * ways, (layer + 1) * ways):
            turned = partial(_in_order, lengths=lengths, is_reversed=number % ways == 1)
            own = [first[number] for first in firsts], weights[number * each : (number + 1) * each]
            *states, steps = torch.ops.pengdnn.recurrent(cell, turned(x), *own, lengths)
            outputs.append(turned(steps))
            lasts.append(states)
        x = torch.cat(outputs, 2) if is_two_way else outputs[0]
    # PyTorch's own result has its steps outermost in memory.
    x = x.transpose(0, 1).contiguous()
    return x.transpose(0, 1) if is_batch_first else x, *map(torch.stack, zip(*lasts, strict=True))


def _in_order(x: Any, lengths: Any, is_reversed: bool) -> Any:
    """Each sequence is reversed within its own length."""
    if not is_reversed:
        return x
    if lengths is None:
        return x.flip(1)
    steps = torch.arange(x.shape[1])
    sources = torch.where(steps < lengths[:, None], lengths[:, None] - 1 - steps, steps)
    return x.gather(1, sources[:, :, None].expand_as(x))
