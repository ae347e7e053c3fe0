"""Ops on strings, and lookups in hash tables."""

from dataclasses import replace

from pengdnn.bridges.tensorflow.translate.ops.call import Call, Translator, axes_in
from pengdnn.bridges.tensorflow.translate.ops.sparse import sparse_tensor
from pengdnn.bridges.translation import registrar
from pengdnn.ir import Unsupported, Value
from pengdnn.ir.ops.encodings import Decimals, Encoding, Kind, VocabularySize, encoded
from pengdnn.ir.ops.text import Cuts, Join, ParseNumbers, Split, Texts
from pengdnn.jit.dtypes import DType

OPS: dict[str, Translator] = {}
translates = registrar(OPS)


@translates("StringToHashBucketFast", "StringToHashBucketStrong")
def _hash(call: Call) -> Value:
    encoding = Encoding(Kind.HASH, call.attr("num_buckets").i)
    if call.node.op == "StringToHashBucketStrong":
        encoding = salted(encoding, list(call.attr("key").list.i))
    return encoded(call.build, call[0], encoding)


def salted(encoding: Encoding, salt: list[int]) -> Encoding:
    if len(salt) != 2:
        raise Unsupported("its salt is not two numbers")
    return replace(encoding, is_salted=True, salt=(salt[0], salt[1]))


@translates("LookupTableFindV2")
def _look_up(call: Call) -> Value:
    vocabulary, keys, missing = _vocabulary(call), call[1], call.constant(2)
    if not all(t is DType.STRING or t.is_integer for t in (keys.dtype, call.dtype)) or missing.ndim:
        raise Unsupported("only integers and strings have a kernel, with a single default")
    if call.dtype is DType.STRING:
        encoding = Encoding(Kind.LOOKUP, text=missing.item())
        return encoded(call.build, keys, encoding, vocabulary, gives=DType.STRING)
    ids = encoded(call.build, keys, Encoding(Kind.LOOKUP, missing=missing.item()), vocabulary)
    return call.build.cast(ids, call.dtype)


@translates("LookupTableSizeV2")
def _size(call: Call) -> Value:
    return call.build.make(VocabularySize(), _vocabulary(call))


def _vocabulary(call: Call) -> Value:
    try:
        return call[0]
    except Unsupported:
        raise Unsupported("its table may change, or is no plain hash table") from None


def compared_with_text(call: Call) -> Value:
    """For Equal and NotEqual."""
    for text, other in call.values(), call.values()[::-1]:
        if isinstance(text.root.op, Texts) and text.root.shape == () and text.shape == ():
            same = encoded(call.build, other, Encoding(Kind.EQUALS, text=text.root.op.texts[0]))
            return call.build.apply("not_equal" if call.node.op == "Equal" else "equal", same, 0)
    raise Unsupported("only comparing with one constant string has a kernel")


@translates("AsString")
def _as_string(call: Call) -> Value:
    if not call[0].dtype.is_integer:
        raise Unsupported("only integers have a kernel")
    return call.build.make(Decimals(), call.build.cast(call[0], DType.I64))


@translates("StringToNumber")
def _to_number(call: Call) -> Value:
    return call.build.make(ParseNumbers(call.dtype, call.build.label), call[0])


@translates("StringSplit", "StringSplitV2")
def _split(call: Call) -> list[Value]:
    texts, separator = call[0], call.constant(1)
    if texts.rank != 1 or separator.ndim:
        raise Unsupported("it needs a vector of strings, and one separator")
    if call.node.op == "StringSplitV2":
        cuts = Cuts.AT_SEPARATOR if separator.item() else Cuts.AT_SPACES
        op = Split(cuts, separator.item(), call.attr("maxsplit").i)
    else:
        cuts = Cuts.AT_RUNS_OF if call.attr("skip_empty").b else Cuts.AT_ANY_OF
        op = Split(cuts if separator.item() else Cuts.INTO_BYTES, separator.item())
    return sparse_tensor(call.build, call.build.make(op, texts), DType.STRING)


@translates("StringJoin")
def _join(call: Call) -> Value:
    build, parts = call.build, call.values()
    shape = next((part.shape for part in parts if part.rank), ())
    what = "the strings that it joins differ in shape"
    parts = [build.assume(x, shape, what) if x.rank else build.expand(x, shape) for x in parts]
    stacked = build.concat([build.insert_axis(x, len(shape)) for x in parts], len(shape))
    return build.make(Join(call.attr("separator").s), stacked)


@translates("ReduceJoin")
def _join_along(call: Call) -> Value:
    build, x = call.build, call[0]
    if len(axes := axes_in(call.integers(1), x.rank)) != 1:
        raise Unsupported("only joining along one axis has a kernel")
    moved = build.transpose(x, [*(axis for axis in range(x.rank) if axis not in axes), *axes])
    joined = build.make(Join(call.attr("separator").s), moved)
    return build.insert_axis(joined, axes[0]) if call.attr("keep_dims").b else joined
