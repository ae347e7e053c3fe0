"""Compiles neutral graphs for PyTorch's tensors, and owns the weights that they pack."""

import ctypes
import weakref
from collections.abc import Hashable
from functools import cache, partial
from typing import Any

import torch

from pengdnn.bridges.torch.tensors import DTYPES
from pengdnn.graph import Graph, compile_graph
from pengdnn.native._runtime import Packed, Torch, TorchProgram
from pengdnn.ops.programs import target

_TORCH_TYPES = {ours: theirs for theirs, ours in DTYPES.items()}

_packed: dict[Hashable, tuple[Packed, list[object]]] = {}
"""By recipe and sources, with the weak references that remove the entry when a source is freed."""


@cache
def host() -> Torch:
    library = ctypes.CDLL(torch._C.__file__)
    functions = library.torch_parallel_for, library.torch_get_num_threads
    addresses = (ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions)
    return Torch(torch.Tensor.__dlpack_c_exchange_api__, *addresses)


def program_for(graph: Graph) -> TorchProgram:
    cpu = torch.device("cpu")
    allocators = [
        partial(torch.empty, dtype=_TORCH_TYPES[output.dtype], device=cpu)
        for output in graph.outputs
    ]
    return TorchProgram(host(), compile_graph(graph, target()), allocators, _find_packed)


def _find_packed(recipe: str, sources: list[Any]) -> Packed:
    """All graphs of a model share one copy, and models that share a graph each keep their own."""
    key = recipe, *(source.const_data_ptr() for source in sources)
    if key not in _packed:
        forget = partial(_packed.pop, key)  # The dead reference serves as the default.
        _packed[key] = Packed(), [weakref.ref(s.untyped_storage(), forget) for s in sources]
    return _packed[key][0]
