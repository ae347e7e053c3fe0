"""A program written by hand, with all of the format that the runtime's tests need."""

from functools import cache

from pengdnn.jit import llvm, program
from pengdnn.jit.code import I64, POINTER, Module, Pointer
from pengdnn.jit.dtypes import DType
from pengdnn.jit.image import link
from pengdnn.jit.size import minimum
from pengdnn.targets import TARGETS

STRINGS, OFFSETS, FOUND, ALLOWED, STEP, OFFSET_BYTES = range(1, 7)


@cache
def phases_program(target_name, *more_sections, calls=True):
    target = TARGETS[target_name]
    module = Module(target)
    code = module.function("plan", [POINTER], exported=True)
    sizes = Pointer(code.function.args[0], DType.I64)
    code.store_integer(sizes + ALLOWED, minimum(code.load_integer(sizes + FOUND), 5))
    code.store_integer(sizes + OFFSET_BYTES, 4 * code.load_integer(sizes + OFFSETS))
    code.finish()

    code = module.function("task", [POINTER, POINTER, I64, POINTER, POINTER], exported=True)
    buffers, sizes = (Pointer(argument, DType.I64) for argument in code.function.args[:2])
    out = Pointer(code.ir.load(code.address(buffers + 2), typ=POINTER), DType.I64)
    own = out + code.named(code.function.args[2])
    code.store_integer(own, 10 * code.load_integer(own) + code.load_integer(sizes + STEP))
    code.finish()

    image = link(llvm.object_code(str(module.ir), target))
    call, step = program.Phase(0, 1, 1), program.Phase(image.entries["task"], ~FOUND, 1 << 30)
    operands = [program.Operand(i, 0, 0, 0, ~OFFSET_BYTES if i == 1 else 0) for i in range(3)]
    too_many = program.Check("too many separators", ~FOUND, ~ALLOWED, False)
    description = program.Description(
        target=target,
        size_count=7,
        plan_entry=image.entries["plan"],
        arguments=[
            program.Argument("texts", DType.STRING, True, [~STRINGS], []),
            program.Argument("offsets", DType.I32, True, [~OFFSETS], []),
        ],
        outputs=[program.Output(DType.I64, [~FOUND], "rows", round=1)],
        ragged=[program.Ragged(0, 1)],
        phases=[call, call, step],
        calls=[
            program.Call(phase, "test.split", b",", False, operands[: 2 + phase], [~FOUND])
            for phase in range(2 * calls)
        ],
        later_rounds=[program.Round(1, [FOUND], [too_many], 0)],
        loops=[program.Loop(2, 3, ~STRINGS, STEP)],
        guards=[program.Guard("an empty string", program.FaultKind.MALFORMED, 0)],
    )
    return program.serialize(description, image.code, *more_sections)
