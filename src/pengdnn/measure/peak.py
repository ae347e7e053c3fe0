"""The FMA peak of one core, measured with a program that does nothing else."""

from pengdnn.jit import llvm, memory, program
from pengdnn.jit.code import I64, POINTER, Module, Pointer
from pengdnn.jit.dtypes import DType
from pengdnn.jit.image import link
from pengdnn.jit.vector import Variable, constant
from pengdnn.measure.timing import Loop, looped
from pengdnn.native._runtime import Executable
from pengdnn.targets import Target

_STEPS = 100_000


def fma_loop(target: Target) -> tuple[Loop, int]:
    """A loop to time beside the kernels, and the floating-point operations of one iteration."""
    chains, module = target.registers * 3 // 4, Module(target)
    module.function("plan", [POINTER], exported=True).finish()
    code = module.function("task", [POINTER, POINTER, I64, POINTER, POINTER], exported=True)
    out = Pointer(code.ir.load(code.function.args[0], typ=POINTER), DType.F32)
    sums = [Variable(code) for _ in range(chains)]
    for i, total in enumerate(sums):
        total.set(constant(code, i))
    for _ in code.loop(0, _STEPS):
        for total in sums:
            total.set(total.get().fma(1e-9, total.get()))
    for i, total in enumerate(sums):
        memory.store(out + i * target.lanes, total.get())
    code.finish()

    image = link(llvm.object_code(str(module.ir), target))
    description = program.Description(
        target=target,
        plan_entry=image.entries["plan"],
        outputs=[program.Output(DType.F32, [chains * target.lanes])],
        phases=[program.Phase(image.entries["task"], tasks=1, work=1)],
    )
    executable = Executable(program.serialize(description, image.code), ())
    return looped(executable.run, ()), 2 * _STEPS * chains * target.lanes
