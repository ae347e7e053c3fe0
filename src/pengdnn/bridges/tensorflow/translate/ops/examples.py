"""The parsers of tf.Example and tf.SequenceExample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pengdnn.bridges.tensorflow.translate.ops.call import Call, Translator, our_dtype
from pengdnn.bridges.tensorflow.translate.ops.sparse import sparse_tensor
from pengdnn.bridges.translation import registrar
from pengdnn.ir import Builder, Unsupported, Value
from pengdnn.ir.composites.entries import column, coordinates_of, items_of, longest_of
from pengdnn.ir.composites.ragged import lengths_of, splits_of
from pengdnn.ir.ops.examples import Feature, ParseExamples
from pengdnn.ir.ops.lists import Padded
from pengdnn.ir.ops.numbers import listed
from pengdnn.ir.ops.text import Texts
from pengdnn.ir.value import Type
from pengdnn.jit.dtypes import DType

OPS: dict[str, Translator] = {}
translates = registrar(OPS)


@dataclass(frozen=True)
class _Dense:
    feature: Feature
    shape: tuple[int, ...]
    """Of one record's values, or of one step's."""
    padding: NDArray[Any] | None = None
    """For a feature whose first axis is as long as the longest record needs."""


@translates("ParseExample", "ParseExampleV2")
def _parse(call: Call) -> list[Value]:
    if call.node.op == "ParseExampleV2":
        keys, defaults = [call.constant(i).tolist() for i in (2, 3, 4)], 5
        ragged = _any_length(call, keys[2], "ragged_value_types")
    else:
        sparse_count, defaults = (
            call.attr("Nsparse").i,
            2 + call.attr("Nsparse").i + call.attr("Ndense").i,
        )
        every = [call.constant(i).item() for i in range(2, defaults)]
        keys, ragged = [every[:sparse_count], every[sparse_count:]], []
    sparse = _any_length(call, keys[0], "sparse_types")
    dense = list(_dense(call, keys[1], defaults, "Tdense", "dense_shapes"))
    parsed = _parsed(call, [*sparse, *(each.feature for each in dense), *ragged], False)
    splits = _types(call, "ragged_split_types") if ragged else []
    return _outputs(call.build, parsed, sparse, dense, ragged, splits)


@translates("ParseSequenceExampleV2")
def _parse_sequences(call: Call) -> list[Value]:
    build, keys = call.build, [call.constant(position).tolist() for position in range(2, 9)]
    sparse = _any_length(call, keys[0], "context_sparse_types")
    dense = list(_dense(call, keys[1], 9, "Tcontext_dense", "context_dense_shapes"))
    ragged = _any_length(call, keys[2], "context_ragged_value_types")
    if any(each.padding is not None for each in dense):
        raise Unsupported("a context feature has no fixed shape")
    sparse_steps = _any_length(call, keys[3], "feature_list_sparse_types", is_in_steps=True)
    ragged_steps = _any_length(call, keys[5], "feature_list_ragged_value_types", is_in_steps=True)
    types, shapes = (
        _types(call, "feature_list_dense_types"),
        _shapes(call, "feature_list_dense_shapes"),
    )
    dense_steps = [
        _Dense(Feature(key, dtype, _count(shape), True, not may_lack), shape, _blank(dtype))
        for key, dtype, shape, may_lack in zip(keys[4], types, shapes, keys[6], strict=True)
    ]
    features = *sparse, *ragged, *sparse_steps, *ragged_steps
    parsed = _parsed(call, [*features, *(each.feature for each in (*dense, *dense_steps))], True)

    outputs = _outputs(
        build, parsed, sparse, dense, ragged, _types(call, "context_ragged_split_types")
    )
    outputs += _by_port([_sparse_steps(build, parsed[f], f.dtype) for f in sparse_steps])
    outputs += [_padded(build, parsed[each.feature], each) for each in dense_steps]
    outputs += [lengths_of(build, parsed[each.feature]) for each in dense_steps]
    splits = _types(call, "feature_list_ragged_split_types")
    return outputs + _by_port(
        [
            _ragged_steps(build, parsed[f], f.dtype, s)
            for f, s in zip(ragged_steps, splits, strict=True)
        ]
    )


def _types(call: Call, name: str) -> list[DType]:
    return list(map(our_dtype, call.attr(name).list.type))


def _shapes(call: Call, name: str) -> list[tuple[int, ...]]:
    return [tuple(dim.size for dim in shape.dim) for shape in call.attr(name).list.shape]


def _count(shape: tuple[int, ...]) -> int:
    if min(shape, default=1) < 1:
        raise Unsupported("a dense feature has no values, or an unknown shape")
    return prod(shape)


def _blank(dtype: DType) -> NDArray[Any]:
    return np.array(b"", object) if dtype is DType.STRING else np.zeros((), dtype.numpy)


def _any_length(
    call: Call, keys: list[bytes], types: str, is_in_steps: bool = False
) -> list[Feature]:
    pairs = zip(keys, _types(call, types), strict=True)
    return [Feature(key, dtype, is_in_steps=is_in_steps) for key, dtype in pairs]


def _dense(
    call: Call, keys: list[bytes], first_default: int, types: str, shapes: str
) -> Iterator[_Dense]:
    described = zip(keys, _types(call, types), _shapes(call, shapes), strict=True)
    for position, (key, dtype, shape) in enumerate(described, first_default):
        default = call.constant(position)
        if shape[:1] == (-1,):
            if _count(shape[1:]) != 1 or default.size != 1:
                raise Unsupported("a padded feature has steps of several values")
            yield _Dense(Feature(key, dtype), shape[1:], default)
        elif default.size and default.shape != shape:
            raise Unsupported("a default has another shape than its feature")
        else:
            each = (x if dtype is DType.STRING else x.tobytes() for x in default.flat)
            yield _Dense(
                Feature(key, dtype, _count(shape), False, not default.size, tuple(each)), shape
            )


def _parsed(call: Call, features: Sequence[Feature], is_sequence: bool) -> dict[Feature, Value]:
    if call[0].rank != 1 or call.shape(1) != (0,):
        raise Unsupported("only a vector of records has a kernel, without names")
    if len({(f.key, f.is_in_steps) for f in features}) < len(features):
        raise Unsupported("it reads a key twice")
    op = ParseExamples(tuple(features), is_sequence, call.build.label)
    return dict(zip(features, call.build.results(op, call[0]), strict=True))


def _outputs(
    build: Builder,
    parsed: dict[Feature, Value],
    sparse: Sequence[Feature],
    dense: Sequence[_Dense],
    ragged: Sequence[Feature],
    split_types: Sequence[DType],
) -> list[Value]:
    outputs = _by_port([sparse_tensor(build, parsed[f], f.dtype) for f in sparse])
    for each in dense:
        values = parsed[each.feature]
        is_fixed = each.padding is None
        outputs.append(
            build.reshape(values, (values.shape[0], *each.shape))
            if is_fixed
            else _padded(build, values, each)
        )
    return outputs + _by_port(
        [
            [items_of(build, parsed[f], f.dtype), splits_of(build, parsed[f], dtype)]
            for f, dtype in zip(ragged, split_types, strict=True)
        ]
    )


def _by_port(by_feature: Sequence[Sequence[Value]]) -> list[Value]:
    """Every feature's first output, then every feature's second, and so on."""
    return [value for values in zip(*by_feature, strict=True) for value in values]


def _padded(build: Builder, lists: Value, dense: _Dense) -> Value:
    assert dense.padding is not None
    dtype, padding = dense.feature.dtype, dense.padding.item()
    filler = (
        build.make(Texts((padding,))) if dtype is DType.STRING else build.constant(padding, dtype)
    )
    op = Padded(Type(dtype, dense.shape), build.label, longest_of(build, lists))
    return build.make(op, lists, build.expand(filler, dense.shape))


def _steps_of(build: Builder, lists: Value) -> Value:
    """A list of values for each step of each record."""
    return items_of(build, lists, DType.I64, (2,))


def _sparse_steps(build: Builder, lists: Value, dtype: DType) -> list[Value]:
    steps = _steps_of(build, lists)
    inner = coordinates_of(build, steps)
    outer = build.gather(coordinates_of(build, lists), column(build, inner, 0))
    indices = build.concat([outer, build.slice(inner, 1, 1, 1)], 1)
    shape = lists.shape[0], longest_of(build, lists), longest_of(build, steps)
    return [indices, items_of(build, steps, dtype), listed(build, shape, DType.I64)]


def _ragged_steps(build: Builder, lists: Value, dtype: DType, splits: DType) -> list[Value]:
    steps = _steps_of(build, lists)
    return [items_of(build, steps, dtype), *(splits_of(build, x, splits) for x in (lists, steps))]
