"""Compiles neutral graphs for PyTorch's tensors."""

import ctypes
from functools import cache, partial

import torch

from pengdnn.bridges.torch.model.tensors import DTYPES
from pengdnn.bridges.torch.release import unfit
from pengdnn.bridges.torch.run.states import state_of
from pengdnn.compiler import compile_graph
from pengdnn.ir import Graph
from pengdnn.native._runtime import Torch, TorchProgram
from pengdnn.ops.programs import target

_TORCH_TYPES = {ours: theirs for theirs, ours in DTYPES.items()}


@cache
def host() -> Torch:
    library = ctypes.CDLL(torch._C.__file__)
    try:
        functions = library.torch_parallel_for, library.torch_get_num_threads
        addresses = (ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions)
        return Torch(torch.Tensor.__dlpack_c_exchange_api__, *addresses)
    except (AttributeError, TypeError, RuntimeError) as error:
        raise unfit(str(error)) from error


def program_for(graph: Graph) -> TorchProgram:
    cpu = torch.device("cpu")
    allocators = [
        partial(torch.empty, dtype=_TORCH_TYPES[output.dtype], device=cpu)
        for output in graph.outputs
    ]
    return TorchProgram(host(), compile_graph(graph, target()), allocators, state_of)
