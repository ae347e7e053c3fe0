"""Takes a call's arguments apart, quickly, into tensors and all the rest."""

from collections.abc import Hashable, Iterable
from typing import Any

import torch

_JUST_TENSORS = {torch.Tensor}
_CONSTANTS = (type(None), bool, int, float, str)


def take_apart(items: Iterable[Any], tensors: list[Any], form: list[Hashable]) -> None:
    """Appends to both lists. Arguments with equal forms differ in nothing but their tensors."""
    if set(map(type, items)) == _JUST_TENSORS:
        tensors.extend(items)
        return
    for item in items:
        kind = type(item)
        form.append(kind)
        if kind is torch.Tensor or kind is torch.nn.Parameter:
            tensors.append(item)
        elif kind is dict:
            form.append(tuple(item))
            take_apart(item.values(), tensors, form)
        elif kind is list or kind is tuple or (isinstance(item, tuple) and hasattr(item, "_fields")):
            form.append(len(item))
            take_apart(item, tensors, form)
        elif kind in _CONSTANTS:
            form.append(repr(item))
        else:
            raise TypeError(
                f"an argument holds a {kind.__name__}, but only tensors, numbers, strings and "
                "None can be traced, in tuples, lists and dicts"
            )
        form.append(None)  # Where the item ends.
