"""Takes a call's arguments apart, quickly, into tensors and all the rest."""

from collections.abc import Collection
from typing import Any

import torch

_TENSORS = {torch.Tensor, torch.nn.Parameter}
_CONSTANTS = {type(None), bool, int, float, str}


def take_apart(items: Collection[Any], tensors: list[Any], form: list[object]) -> None:
    """Appends to both lists. Arguments with equal forms differ in nothing but their tensors."""
    form.append(len(items))
    if _TENSORS.issuperset(map(type, items)):
        tensors.extend(items)
        return
    for item in items:
        kind = torch.Tensor if type(item) in _TENSORS else type(item)
        form.append(kind)
        if kind is torch.Tensor:
            tensors.append(item)
        elif kind is dict:
            form.append(tuple(item))
            take_apart(item.values(), tensors, form)
        elif kind in (list, tuple) or (isinstance(item, tuple) and hasattr(item, "_fields")):
            take_apart(item, tensors, form)
        elif kind in _CONSTANTS:
            form.append(repr(item))
        else:
            raise TypeError(
                f"an argument holds a {kind.__name__}, but only tensors, numbers, strings and "
                "None can be traced, in tuples, lists and dicts"
            )
