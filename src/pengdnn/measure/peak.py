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
_ROOM = 512  # Floats for each task's sums.


def fma_loop(target: Target) -> tuple[Loop, int]:
    """A loop to time beside the kernels, and the floating-point operations of one iteration."""
    operations = 2 * _STEPS * _chains(target) * target.lanes
    return looped(fma_program(target, _STEPS).run, ()), operations


def fma_program(target: Target, steps: int, tasks: int = 1) -> Executable:
    """Its tasks touch no memory but their own results."""
    chains, module = _chains(target), Module(target)
    module.function("plan", [POINTER], exported=True).finish()
    code = module.function("task", [POINTER, POINTER, I64, POINTER, POINTER], exported=True)
    buffers, _, task, *_ = code.function.args
    out = Pointer(code.ir.load(buffers, typ=POINTER), DType.F32, code.named(task) * _ROOM)
    sums = [Variable(code) for _ in range(chains)]
    for i, total in enumerate(sums):
        total.set(constant(code, i))
    for _ in code.loop(0, steps):
        for total in sums:
            total.set(total.get().fma(1e-9, total.get()))
    for i, total in enumerate(sums):
        memory.store(out + i * target.lanes, total.get())
    code.finish()

    image = link(llvm.object_code(str(module.ir), target))
    description = program.Description(
        target=target,
        plan_entry=image.entries["plan"],
        outputs=[program.Output(DType.F32, [tasks * _ROOM])],
        phases=[program.Phase(image.entries["task"], tasks=tasks, work=1)],
    )
    return Executable(program.serialize(description, image.code), ())


def _chains(target: Target) -> int:
    return target.registers * 3 // 4
