"""LLVM as instruction selector, register allocator and encoder.

The generators have already unrolled and vectorised, so only clean-up passes run.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import llvmlite.binding as llvm

from pengdnn.targets import Target

VERSION = ".".join(map(str, llvm.llvm_version_info))
PASSES = ("sroa", "new_gvn", "simplify_cfg")

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()

# A fork waits for a compile in progress, or the child would inherit LLVM's locks held.
_in_use = threading.Lock()
os.register_at_fork(
    before=_in_use.acquire, after_in_parent=_in_use.release, after_in_child=_in_use.release
)


def object_code(source: str, target: Target) -> bytes:
    with _optimized(source, target) as (machine, module):
        return bytes(machine.emit_object(module))


def assembly(source: str, target: Target) -> str:
    with _optimized(source, target) as (machine, module):
        return str(machine.emit_assembly(module))


@contextmanager
def _optimized(source: str, target: Target) -> Iterator[tuple[llvm.TargetMachine, llvm.ModuleRef]]:
    triple = f"{target.arch}-unknown-linux-gnu"
    with (
        _in_use,
        llvm.Target.from_triple(triple).create_target_machine(
            target.llvm_cpu, target.llvm_features, opt=2, reloc="pic", codemodel="small"
        ) as machine,
        llvm.create_context() as context,
        llvm.parse_assembly(source, context) as module,
    ):
        module.triple = triple
        module.data_layout = str(machine.target_data)
        module.verify()
        with (
            llvm.create_pipeline_tuning_options() as options,
            llvm.create_pass_builder(machine, options) as builder,
            llvm.create_new_module_pass_manager() as passes,
        ):
            for name in PASSES:
                getattr(passes, f"add_{name}_pass")()
            passes.run(module, builder)
        yield machine, module
