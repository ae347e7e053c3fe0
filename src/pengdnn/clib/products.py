"""The programs for matmul and convolution."""

from dataclasses import replace
from functools import partial

from pengdnn import ir
from pengdnn.clib.operators import (
    COLUMNS,
    DEPTH,
    DIRECT,
    F32,
    FINISHING,
    FORMS,
    GENERAL,
    ROWS,
    Form,
    Operator,
    Programs,
)
from pengdnn.clib.pixel_rows import ConvolutionRows, PatchRows
from pengdnn.clib.post_ops import CALL_WORDS
from pengdnn.ir import Builder, Graph, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import product, round_up, symbol
from pengdnn.kernels.gemm import Blocking, Multiplier, multiplier_for
from pengdnn.kernels.windows.dense import SomeTaps
from pengdnn.targets import Target

BF16, F16, I8, U8 = DType.BF16, DType.F16, DType.I8, DType.U8
_NARROW_PRODUCTS = ((BF16, BF16), (F16, F16), (U8, I8), (I8, I8))


def programs(target: Target) -> Programs:
    yield "dots", [partial(_dots, form, step) for form in FORMS for step in (1, None)], target

    plain, packed = partial(_plain, F32, F32), partial(_packed, F32, F32, target)
    direct = [partial(plain, DIRECT, 1), partial(plain, DIRECT, None)]
    yield (
        "matmul.f32.f32",
        [*direct, partial(plain, GENERAL, 1), partial(plain, GENERAL, None)],
        target,
    )
    yield "packed.f32.f32", [partial(packed, form) for form in FORMS], target
    in_place = [partial(_convolution, form) for form in (DIRECT, FINISHING)]
    copying = [partial(_patches, F32, F32, target, form) for form in (DIRECT, FINISHING)]
    yield "convolution.f32.f32", in_place + copying, target

    packings = {(F32, 1): multiplier_for(target, F32, F32)}
    for a, b in _NARROW_PRODUCTS:
        types = f"{a.name}.{b.name}".lower()
        for multiplier, variant in _variants(target, a, b).items():
            yield f"matmul.{types}", [partial(_plain, a, b, GENERAL, None)], variant
            yield (
                f"packed.{types}",
                [partial(_packed, a, b, variant, form) for form in (DIRECT, GENERAL)],
                variant,
            )
            yield (
                f"convolution.{types}",
                [partial(_patches, a, b, variant, form) for form in (DIRECT, FINISHING)],
                variant,
            )
            packings[b, multiplier.depth] = multiplier
    for (b, depth), multiplier in packings.items():
        name = f"pack.{b.name}.{target.nr}x{depth}".lower()
        yield name, [partial(_pack, b, multiplier, target)], target


def _variants(target: Target, a: DType, b: DType) -> dict[Multiplier, Target]:
    """A record for one CPU knows its extensions. Any other may meet more or fewer."""
    known = target.known_extensions
    offers = [target.extensions] if target.tuned_for else [(), *((e,) for e in known)]
    variants = (replace(target, extensions=offer) for offer in reversed(offers))
    return {multiplier_for(variant, a, b): variant for variant in variants}


def _dots(form: Form, step: int | None) -> Graph:
    """One row of results, of which each is a row of x by the vector w."""
    shape = 1, COLUMNS
    build = Operator(form, shape, axis=1)
    x, w = build.x(F32, (COLUMNS, DEPTH)), build.matrix("w", F32, (1, DEPTH), step)
    sums = build.matmul(x, build.swap_last(w if step else build.copy(w)))
    shifts = build.swap_last(build.matrix("shifts", F32, shape, None))
    return build.finished(build.swap_last(build.after_product(sums, shifts)))


def _plain(a: DType, b: DType, form: Form, step: int | None) -> Graph:
    build = Operator(form)
    x, w = build.x(a, (ROWS, DEPTH)), build.matrix("w", b, (DEPTH, COLUMNS), step)
    return build.finished(build.after_product(build.matmul(x, w)))


def _packed(a: DType, b: DType, target: Target, form: Form) -> Graph:
    build = Operator(form)
    return _times_packed(build, build.x(a, (ROWS, DEPTH)), b, target)


def _times_packed(build: Operator, x: Value, b: DType, target: Target) -> Graph:
    w = build.input("w", b, (1, symbol("elements")))
    sums = build.make(ir.MatMul("packed", COLUMNS), x, build.reshape(w, w.shape[1:]))
    packing = target.nr, multiplier_for(target, x.dtype, b).depth
    return build.finished(build.after_product(sums), packing)


def _convolution(form: Form) -> Graph:
    build = Operator(form)
    build.input("is_shallow", DType.ANY, (0,))
    x, w = build.image("x", F32), build.input("w", F32, (1, symbol("elements")))
    count, first, *steps = build.input(
        "taps", DType.ANY, tuple(symbol(f"filter_taps.{i}") for i in range(5))
    ).shape
    taps = SomeTaps(count, first, tuple(steps))
    sums = build.make(ConvolutionRows(*build.window(), (ROWS, COLUMNS), taps), x, w)
    return build.finished(build.after_product(sums))


def _patches(a: DType, b: DType, target: Target, form: Form) -> Graph:
    build = Operator(form)
    x, (window, space) = build.image("x", a), build.window()
    pitch = round_up(x.shape[-1], multiplier_for(target, a, b).depth)
    shape = ROWS, product(slide.taps for slide in window) * pitch
    return _times_packed(build, build.make(PatchRows(window, space, shape, pitch), x), b, target)


def _pack(dtype: DType, multiplier: Multiplier, target: Target) -> Graph:
    build = Builder()
    build.input("call", DType.I64, (CALL_WORDS,))
    build.input("out", dtype, (symbol("elements"),))
    size = Blocking(target, DEPTH, COLUMNS, multiplier).packed_size
    return build.graph(
        build.make(ir.Packed(size, multiplier), build.input("w", dtype, (DEPTH, COLUMNS)))
    )
