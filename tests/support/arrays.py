"""Arrays between guard pages, where a stray access kills the test."""

import ctypes
import mmap

import numpy as np

_libc = ctypes.CDLL(None, use_errno=True)
EDGES = ("start", "end")


def guarded(array, edge):
    """A copy with an inaccessible page on both sides, flush against the one at `edge`."""
    array, page = np.asarray(array), mmap.PAGESIZE
    inside = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inside + 2 * page), np.uint8)
    for start in (0, page + inside):
        assert _libc.mprotect(ctypes.c_void_p(memory.ctypes.data + start), page, 0) == 0
    start = page if edge == "start" else page + inside - array.nbytes
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def poisoned(shape, edge, dtype=np.float32):
    """An output that shows any element that is read before it is written, or never written."""
    return guarded(np.full(shape, 77 if np.dtype(dtype).kind in "iu" else np.nan, dtype), edge)


def laid_out(array, layout, edge):
    """The same values under other strides, guarded."""
    if layout == "fortran":
        return guarded(array.T, edge).T
    if layout == "transposed" and array.ndim > 1:
        return guarded(array.swapaxes(-1, -2), edge).swapaxes(-1, -2)
    if layout == "reversed" and array.ndim:
        return np.flip(guarded(np.flip(array), edge))
    if layout in ("padded rows", "every other") and array.ndim:
        step = 2 if layout == "every other" else 1
        wide = poisoned((*array.shape[:-1], array.shape[-1] * step + 3), edge, array.dtype)
        view = (
            wide[..., ::step][..., : array.shape[-1]]
            if edge == "start"
            else wide[..., 3:][..., step - 1 :: step]
        )
        view[...] = array
        return view
    return guarded(array, edge)


LAYOUTS = ("plain", "fortran", "transposed", "reversed", "padded rows", "every other")


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def random_array(dtype, *shape):
    """Of one of our types: normal floats, or bytes over their whole range."""
    if dtype.is_float:
        return floats(*shape, seed=dtype).astype(dtype.numpy)
    return np.random.default_rng([dtype, *shape]).integers(0, 256, shape).astype(dtype.numpy)


def assert_agrees(actual, ideal, tolerance):
    """With the oracle's result rounded to the same type. Integers must be equal."""
    with np.errstate(over="ignore", invalid="ignore"):
        wanted = ideal.astype(actual.dtype)
        if actual.dtype.kind in "iub":
            np.testing.assert_array_equal(actual, wanted, strict=True)
        else:
            assert_close(actual.astype(float), wanted.astype(float), tolerance)


def assert_close(actual, expected, tolerance=2e-5):
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
