"""Group norm and batch norm. They take any float type and give f32.

`eps` is a number, or a value with one element.
"""

from pengdnn.ir.builder import Builder, Unsupported
from pengdnn.ir.ops.norms import as_float32, layer_norm, scaled
from pengdnn.ir.value import Value
from pengdnn.jit.size import Shape, exact_quotient, product


def group_norm(
    build: Builder,
    x: Value,
    groups: int,
    scale: Value | None,
    shift: Value | None,
    eps: Value | float,
    axis: int = 1,
) -> Value:
    """Over all but the first axis, for each group of the channels along `axis`.

    The scale and the shift have one entry for each channel.
    """
    axis %= x.rank
    members = exact_quotient(x.shape[axis], groups)
    if members is None or axis == 0:
        raise Unsupported(f"axis {axis} of {x} does not fall into {groups} groups of channels")
    batch, before, after = x.shape[0], product(x.shape[1:axis]), product(x.shape[axis + 1 :])
    if before != 1:
        # A group is not contiguous, as the norm kernel needs, so it is reduced an axis at a time.
        grouped = build.reshape(as_float32(build, x), (batch, before, groups, members * after))

        def mean(terms: Value) -> Value:
            flat = build.reshape(terms, (batch, before, groups * members * after))
            columns = build.reduce("mean", flat, 1)
            return build.reduce("mean", build.reshape(columns, (batch, 1, *terms.shape[2:])), 3)

        # Centring twice removes the first mean's rounding error, so a constant group gives zeros.
        centred = build.apply("sub", grouped, mean(grouped))
        centred = build.apply("sub", centred, mean(centred))
        variance = build.apply("add", mean(build.apply("square", centred)), eps)
        y = build.apply("mul", centred, build.apply("rsqrt", variance))
    else:
        y = layer_norm(build, build.reshape(x, (batch, groups, members * after)), None, None, eps)
    if after == 1:
        terms = (each and build.reshape(each, (groups, members)) for each in (scale, shift))
        return build.reshape(scaled(build, y, *terms), x.shape)
    terms = (each and _along(build, each, x.shape, axis) for each in (scale, shift))
    return scaled(build, build.reshape(y, x.shape), *terms)


def batch_norm(
    build: Builder,
    x: Value,
    mean: Value,
    variance: Value,
    scale: Value | None,
    shift: Value | None,
    eps: Value | float,
    axis: int = 1,
    uses_fma: bool = True,
) -> Value:
    """With given statistics. All but x have one entry for each channel along `axis`.

    Without `uses_fma` the product is rounded before the shift is added, as TensorFlow does.
    """
    axis %= x.rank
    factor = build.apply("rsqrt", build.apply("add", as_float32(build, variance), eps))
    factor = scaled(build, factor, scale, None)
    centred = build.apply("sub", as_float32(build, x), _along(build, mean, x.shape, axis))
    factor = _along(build, factor, x.shape, axis)
    shift = shift and _along(build, shift, x.shape, axis)
    if uses_fma:
        return scaled(build, centred, factor, shift)
    return scaled(build, scaled(build, centred, factor, None), None, shift)


def _along(build: Builder, vector: Value, shape: Shape, axis: int) -> Value:
    vector = build.assume(as_float32(build, vector), (shape[axis],), "the channel counts differ")
    return build.reshape(vector, (shape[axis], *(1,) * (len(shape) - axis - 1)))
