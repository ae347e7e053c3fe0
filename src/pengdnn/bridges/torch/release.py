"""What the bridge needs of PyTorch beyond its public interface.

No release is refused for being new. One that lacks any of these is refused by name, at import.
"""

import pkgutil

import torch

from pengdnn.errors import PengDNNError

_PRIVATE_NAMES = {
    "torch": [
        "Tensor.__dlpack_c_exchange_api__",
        "Tensor._version",
        "_C.DispatchKey.BackendSelect",
        "_C.DispatchKey.CompositeImplicitAutograd",
        "_C.DispatchKeySet.remove",
        "_C._any_requires_grad",
        "_C._has_storage",
        "_C._is_any_autocast_enabled",
        "_C._is_tracing",
        "_VF._pack_padded_sequence",
        "_VF._pad_packed_sequence",
        "nn.modules.transformer._detect_is_causal_mask",
        "ops.aten._assert_scalar",
        "ops.aten._local_scalar_dense",
        "_ops.OpOverload.has_kernel_for_dispatch_key",
        "_ops.OpOverload.redispatch",
        "ops.aten._assert_tensor_metadata",
        "ops.aten._fused_adagrad_",
        "ops.aten._fused_adam_",
        "ops.aten._fused_adamw_",
        "ops.aten._fused_sgd_",
        "ops.aten._unsafe_view",
    ],
    "torch._dynamo.backends.common": ["aot_autograd"],
    "torch._dynamo.callback": ["callback_handler"],
    "torch._dynamo.config": ["allow_rnn"],
    "torch._dynamo.utils": ["counters", "get_static_address_type"],
    "torch._functorch._aot_autograd.descriptors": [
        "BufferAOTInput",
        "InputMutationAOTOutput",
        "ParamAOTInput",
        "PlainAOTInput",
        "PlainAOTOutput",
    ],
    "torch._functorch.aot_autograd": ["make_boxed_func"],
    "torch._functorch.compilers": ["nop"],
    "torch._guards": ["TracingContext.get"],
    "torch._subclasses.fake_tensor": ["unset_fake_temporarily"],
    "torch.fx.experimental._config": ["backed_size_oblivious"],
    "torch.fx.experimental.symbolic_shapes": [
        "free_unbacked_symbols",
        "optimization_hint",
        "ShapeEnv.bound_sympy",
        "ShapeEnv.evaluate_guards_expression",
        "ShapeEnv.produce_guards_expression",
    ],
    "torch.utils._pytree": ["tree_leaves", "tree_map_only"],
    "torch.utils._sympy.functions": ["FloorDiv", "Max", "Min"],
}


def check_private_names() -> None:
    for module, names in _PRIVATE_NAMES.items():
        for name in names:
            try:
                pkgutil.resolve_name(f"{module}:{name}")
            except (ImportError, AttributeError) as error:
                raise unfit(f"it has no {module}.{name}") from error


def unfit(reason: str) -> PengDNNError:
    return PengDNNError(
        f"pengdnn cannot work with PyTorch {torch.__version__}: {reason}. "
        "Install a release that it is tested with, such as torch==2.13.0"
    )
