"""The library's programs: whole operators, with no size fixed.

An operator has several forms, the fastest first. The library offers arguments by name, and takes
the first form whose types, constant sizes and constant strides they fit. The last fits them all.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from pengdnn import ir
from pengdnn.clib.post_ops import CALL_WORDS, DoJobs, Fetch, Finish
from pengdnn.clib.windows import ConvolutionRows, PatchRows
from pengdnn.ir import Builder, Graph, Type, Value
from pengdnn.ir.ops.norms import layer_norm
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size, product, round_up, symbol
from pengdnn.kernels.gemm import Blocking, Multiplier, multiplier_for
from pengdnn.kernels.windows import Slide
from pengdnn.targets import Target

F32, BF16, F16, I8, U8 = DType.F32, DType.BF16, DType.F16, DType.I8, DType.U8
ROWS, COLUMNS, DEPTH = symbol("rows"), symbol("columns"), symbol("depth")
_NARROW_PRODUCTS = ((BF16, BF16), (F16, F16), (U8, I8), (I8, I8))


@dataclass(frozen=True)
class Form:
    fetches: bool
    """It copies x a tile at a time. Otherwise x must have the right type and contiguous rows."""
    finishes: bool
    """It goes on through the table. Otherwise the output must be f32, with no more post-ops."""


DIRECT, FINISHING, GENERAL = _FORMS = Form(False, False), Form(False, True), Form(True, True)
Forms = Sequence[Callable[[], Graph]]


def programs(target: Target) -> Iterator[tuple[str, Forms, Target]]:
    """A name comes once for each set of the target's extensions that changes its code."""
    yield "jobs", [_jobs], target
    # A line's kernel is quick, so its tiles should pass from one step to the next through L1.
    small_tiles = replace(target, tuning=replace(target.tuning, l2=target.l1))
    for name, axis in ("softmax", 1), ("softmax.down", 0):
        yield name, [partial(_softmax, form, axis) for form in _FORMS], small_tiles
    yield "layer_norm", [partial(_layer_norm, form) for form in _FORMS], small_tiles
    yield "dots", [partial(_dots, form, step) for form in _FORMS for step in (1, None)], target

    plain, packed = partial(_plain, F32, F32), partial(_packed, F32, F32, target)
    direct = [partial(plain, DIRECT, 1), partial(plain, DIRECT, None)]
    yield (
        "matmul.f32.f32",
        [*direct, partial(plain, GENERAL, 1), partial(plain, GENERAL, None)],
        target,
    )
    yield "packed.f32.f32", [partial(packed, form) for form in _FORMS], target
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


class _Operator(Builder):
    """Declares what `native/hosts/clib/op.cc` offers. A result is cut into tiles along `axis`."""

    def __init__(self, form: Form, shape: Shape = (ROWS, COLUMNS), axis: int = 0) -> None:
        super().__init__()
        self.form, self.axis = form, axis
        self.call = self.input("call", DType.I64, (CALL_WORDS,))
        self.input("shape", DType.ANY, shape)
        (self.post_ops,) = self.input(
            "post_ops", DType.ANY, (symbol("steps") * form.finishes,)
        ).shape

    def matrix(self, name: str, dtype: DType, shape: Shape, step: int | None = 1) -> Value:
        """Its rows are any distance apart. So are its columns, unless `step` is given."""
        strides = [symbol(f"{name}.stride.{axis}") for axis in range(len(shape))]
        return self.input(name, dtype, shape, strides=(*strides[:-1], step or strides[-1]))

    def x(self, dtype: DType, shape: Shape, converts: bool = False, axis: int = 0) -> Value:
        if not self.form.fetches:
            return self.matrix("x", dtype, shape)
        self.matrix("x", DType.ANY if converts else dtype, shape, None)
        return self.make(Fetch(Type(dtype, shape), axis), self.call)

    def row(self, name: str) -> Value:
        return self.input(name, F32, (ROWS, COLUMNS), strides=(0, 1))

    def number(self, name: str) -> Value:
        return self.input(name, F32, (1, 1))

    def after_product(self, sums: Value, shifts: Value | None = None) -> Value:
        """The post-ops that usually follow one. The library makes those that it lacks neutral."""
        f, x = self.apply, self.cast(sums, F32)
        if sums.dtype is not F32:
            factors = self.number("first_factor"), self.number("second_factor"), self.row("scales")
            for factor in factors:
                x = f("mul", x, factor)
        x, floor = f("add", x, shifts or self.row("shifts")), self.number("floor")
        x = f("select", f("less", x, floor), floor, x)  # One instruction, as only x can be NaN.
        if sums.dtype is F32 or not self.form.finishes:
            return x
        return f("select", f("greater", self.number("keeps_sums"), 0.0), f("bits_as_f32", sums), x)

    def finished(self, result: Value, packing: Shape = ()) -> Graph:
        if self.form.finishes:
            result, strides = self.make(Finish(self.axis, self.post_ops), self.call, result), None
        else:
            strides = self.matrix("out", F32, result.shape).plain_view().strides
        if packing:
            self.input("packing", DType.ANY, packing)
        return self.graph(result, declared=[ir.Output("out", strides)])


def _jobs() -> Graph:
    items, jobs = shape = symbol("items"), symbol("jobs")
    build = _Operator(GENERAL, shape)
    return build.graph(build.make(DoJobs(items, jobs, build.post_ops), build.call))


def _softmax(form: Form, axis: int) -> Graph:
    build = _Operator(form, axis=1 - axis)
    x = build.x(F32, (ROWS, COLUMNS), converts=True, axis=1 - axis)
    return build.finished(build.softmax(x, axis))


def _layer_norm(form: Form) -> Graph:
    build = _Operator(form)
    x = build.x(F32, (ROWS, COLUMNS), converts=True)
    terms = build.row("scales"), build.row("shifts"), build.number("epsilon")
    return build.finished(layer_norm(build, x, *terms))


def _dots(form: Form, step: int | None) -> Graph:
    """One row of results, of which each is a row of x by the vector w."""
    shape = 1, COLUMNS
    build = _Operator(form, shape, axis=1)
    x, w = build.x(F32, (COLUMNS, DEPTH)), build.matrix("w", F32, (1, DEPTH), step)
    sums = build.matmul(x, build.swap_last(w if step else build.copy(w)))
    shifts = build.swap_last(build.matrix("shifts", F32, shape, None))
    return build.finished(build.swap_last(build.after_product(sums, shifts)))


def _plain(a: DType, b: DType, form: Form, step: int | None) -> Graph:
    build = _Operator(form)
    x, w = build.x(a, (ROWS, DEPTH)), build.matrix("w", b, (DEPTH, COLUMNS), step)
    return build.finished(build.after_product(build.matmul(x, w)))


def _packed(a: DType, b: DType, target: Target, form: Form) -> Graph:
    build = _Operator(form)
    return _times_packed(build, build.x(a, (ROWS, DEPTH)), b, target)


def _times_packed(build: _Operator, x: Value, b: DType, target: Target) -> Graph:
    w = build.input("w", b, (1, symbol("elements")))
    sums = build.make(ir.MatMul("packed", COLUMNS), x, build.reshape(w, w.shape[1:]))
    packing = target.nr, multiplier_for(target, x.dtype, b).depth
    return build.finished(build.after_product(sums), packing)


def _image(build: _Operator, dtype: DType) -> tuple[Value, tuple[Slide, ...], Shape]:
    """And the window, and the result's spatial sizes."""
    x = build.matrix("x", dtype, tuple(symbol(f"x.{axis}") for axis in range(5)))
    fields = "outputs", "taps", "stride", "dilation", "padding"
    axes: list[list[Size]] = [[symbol(f"{field}.{axis}") for field in fields] for axis in range(3)]
    build.input("window", DType.ANY, tuple(size for axis in axes for size in axis))
    window = tuple(
        Slide(taps, stride, dilation, before, 0) for _, taps, stride, dilation, before in axes
    )
    return x, window, tuple(axis[0] for axis in axes)


def _convolution(form: Form) -> Graph:
    build = _Operator(form)
    build.input("is_shallow", DType.ANY, (0,))
    (x, window, space), w = _image(build, F32), build.input("w", F32, (1, symbol("elements")))
    sums = build.make(ConvolutionRows(window, space, (ROWS, COLUMNS)), x, w)
    return build.finished(build.after_product(sums))


def _patches(a: DType, b: DType, target: Target, form: Form) -> Graph:
    build = _Operator(form)
    x, window, space = _image(build, a)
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
