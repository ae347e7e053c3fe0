"""The programs that read each element about once: softmax, the norms and reductions."""

from dataclasses import replace
from functools import partial

from pengdnn.clib.operators import (
    COLUMNS,
    DEPTH,
    DIRECT,
    F32,
    FORMS,
    GENERAL,
    ROWS,
    Form,
    Operator,
    Programs,
)
from pengdnn.clib.post_ops import DoJobs
from pengdnn.ir import Graph, Value
from pengdnn.ir.composites.movement import shuffled
from pengdnn.ir.composites.norms import batch_norm
from pengdnn.ir.ops.norms import layer_norm, local_response_norm, log_softmax, rms_norm
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import symbol
from pengdnn.targets import Target


def programs(target: Target) -> Programs:
    yield "jobs", [_jobs], target
    # A line's kernel is quick, so its tiles should pass from one step to the next through L1.
    small_tiles = replace(target, tuning=replace(target.tuning, l2=target.l1))
    ends = DIRECT, GENERAL
    for way, axis in ("", 1), (".down", 0):
        yield f"softmax{way}", [partial(_softmax, form, axis) for form in FORMS], small_tiles
        yield f"log_softmax{way}", [partial(_log_softmax, form, axis) for form in ends], small_tiles
        yield f"lrn{way}", [partial(_lrn, axis, is_usual) for is_usual in (True, False)], target
    yield "layer_norm", [partial(_layer_norm, form) for form in FORMS], small_tiles
    yield "rms_norm", [partial(_rms_norm, form) for form in ends], small_tiles
    yield (
        "batch_norm",
        [partial(_batch_norm, f, axis) for f in ends for axis in (1, 0)],
        small_tiles,
    )
    for reducer in "sum", "product", "max", "min":
        yield f"reduce.{reducer}", [partial(_reduce, reducer, way) for way in range(3)], target
    yield "shuffle", [partial(_shuffle, groups) for groups in (*range(2, 8), None)], target


def _jobs() -> Graph:
    items, jobs = shape = symbol("items"), symbol("jobs")
    build = Operator(GENERAL, shape)
    return build.graph(build.make(DoJobs(items, jobs, build.post_ops), build.call))


def _softmax(form: Form, axis: int) -> Graph:
    build = Operator(form, axis=1 - axis)
    x = build.x(F32, (ROWS, COLUMNS), converts=True, axis=1 - axis)
    return build.finished(build.softmax(x, axis))


def _log_softmax(form: Form, axis: int) -> Graph:
    build = Operator(form, axis=1 - axis)
    x = build.x(F32, (ROWS, COLUMNS), converts=True, axis=1 - axis)
    return build.finished(log_softmax(build, x, axis))


def _layer_norm(form: Form) -> Graph:
    build = Operator(form)
    x = build.x(F32, (ROWS, COLUMNS), converts=True)
    terms = build.row("scales"), build.row("shifts"), build.number("epsilon")
    return build.finished(layer_norm(build, x, *terms))


def _rms_norm(form: Form) -> Graph:
    build = Operator(form)
    x = build.x(F32, (ROWS, COLUMNS), converts=True)
    return build.finished(rms_norm(build, x, build.row("scales"), build.number("epsilon")))


def _batch_norm(form: Form, axis: int) -> Graph:
    build = Operator(form)

    def vector(name: str) -> Value:
        strides = (0, 1) if axis else (symbol(f"{name}.stride"), 0)
        spread = build.input(name, F32, (ROWS, COLUMNS), strides=strides)
        return build.reshape(build.slice(spread, 1 - axis, 0, 1), (spread.shape[axis],))

    x = build.x(F32, (ROWS, COLUMNS), converts=True)
    mean, variance, scales, shifts = map(vector, ("mean", "variance", "scales", "shifts"))
    epsilon = build.reshape(build.number("epsilon"), ())
    y = batch_norm(build, x, mean, variance, scales, shifts, epsilon, axis)
    return build.finished(build.floored(y))


def _lrn(axis: int, has_usual_beta: bool) -> Graph:
    build = Operator(DIRECT)
    build.input("has_usual_beta", DType.ANY, (1 if has_usual_beta else symbol("flag"),))
    x, radius = build.x(F32, (ROWS, COLUMNS)), symbol("radius")
    build.input("radius", DType.ANY, (radius,))
    alpha, beta, bias = map(build.number, ("alpha", "beta", "bias"))
    exponent = 0.75 if has_usual_beta else beta
    return build.finished(
        local_response_norm(build, x, axis, (radius, radius), alpha, exponent, bias)
    )


def _reduce(reducer: str, way: int) -> Graph:
    """Of the middle axis of three: as the last, as the first, and between the others."""
    build = Operator(DIRECT)
    shape = 1 if way == 1 else ROWS, DEPTH, 1 if way == 0 else COLUMNS
    strides = symbol("x.stride.0"), 1 if way == 0 else symbol("x.stride.1"), 1
    return build.finished(build.reduce(reducer, build.input("x", F32, shape, strides=strides), 1))


def _shuffle(groups: int | None) -> Graph:
    """Of f32 along contiguous rows."""
    build, count = Operator(DIRECT), groups or DEPTH
    build.input("groups", DType.ANY, (count,))
    return build.finished(shuffled(build, build.x(F32, (ROWS, count * COLUMNS)), 1, count))
