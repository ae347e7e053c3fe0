"""Has strings encoded once, and where they are found."""

from dataclasses import replace

from pengdnn import ir
from pengdnn.ir import Builder, Graph, Value
from pengdnn.ir.ops.encodings import Encode, Encoding, Kind, VocabularySize, encoded
from pengdnn.ir.ops.examples import ParseExamples
from pengdnn.ir.ops.lists import Coordinates, Cut, Lengths, Totals, Twin
from pengdnn.ir.ops.pooled import PooledLookup
from pengdnn.ir.ops.text import Split
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import product
from pengdnn.passes.patterns import function_of
from pengdnn.passes.rewriting import Rewriter


def look_up_or_hash(build: Builder, value: Value) -> Value | None:
    """A vocabulary with buckets for unknown keys then hashes those keys alone."""
    if not isinstance(value.op, ir.Map) or len(value.operands) != 3:
        return None
    _, found, spare = value.operands
    if function_of(spare) != "add" or value.dtype is not DType.I64:
        return None
    match found.root, spare.operands[0].root:
        case Value(Encode(Encoding(Kind.LOOKUP) as lookup), (keys, vocabulary)), Value(
            Encode(Encoding(Kind.HASH) as hashing)
        ) if product(keys.shape) == product(value.shape):
            keys = build.reshape(keys, value.shape)
        case _:
            return None
    size = build.make(VocabularySize(), vocabulary)
    buckets = build.apply("add", encoded(build, keys, hashing), size)
    found = encoded(build, keys, lookup, vocabulary)
    is_known = build.apply("not_equal", found, lookup.missing)
    if value is not build.apply("select", is_known, found, buckets):
        return None
    both = replace(hashing, kind=Kind.LOOKUP_OR_HASH, missing=lookup.missing)
    return encoded(build, keys, both, vocabulary)


def with_encoding_readers(graph: Graph) -> Graph:
    """A parser or a split gives ids at once, if one encoding is all that reads its strings."""
    values = graph.values()
    if not any(isinstance(value.op, ParseExamples | Split) for value in values):
        return graph
    consumers, absorbed = graph.consumers(), dict[tuple[Value, int], Value]()
    for value in values:
        maker, index = _maker(value)
        readers = {user for user in consumers[value] if _reads_items(user, value)}
        if isinstance(maker.op, ParseExamples | Split) and len(readers) == 1:
            match readers.pop():
                case Value(Encode(keys=DType.STRING, gives=DType.I64)) as only:
                    absorbed[maker, index] = only

    build, made, gone = Rewriter(), dict[Value, Value](), set(absorbed.values())
    for value in values:
        operands = [made.get(operand, operand) for operand in value.operands]
        if value in gone:
            made[value] = operands[0]
        elif isinstance(value.op, Split) and (reader := absorbed.get((value, 0))):
            op = replace(value.op, encoding=_encoding(reader))
            made[value] = build.make(op, *operands, *reader.operands[1:])
        elif isinstance(value.op, ParseExamples):
            features, vocabularies = list(value.op.features), dict[Value, int]()
            for index, feature in enumerate(features):
                if reader := absorbed.get((value, index)):
                    places = [
                        vocabularies.setdefault(v, len(vocabularies) + 1)
                        for v in reader.operands[1:]
                    ]
                    features[index] = replace(
                        feature, encoding=_encoding(reader), vocabulary=sum(places)
                    )
            made[value] = build.make(
                replace(value.op, features=tuple(features)), *operands, *vocabularies
            )
        else:
            made[value] = build.remake(value, operands)
    return graph.remade(made)


def _maker(value: Value) -> tuple[Value, int]:
    return (value.operands[0], value.op.index) if isinstance(value.op, ir.Result) else (value, 0)


def _encoding(reader: Value) -> Encoding:
    assert isinstance(reader.op, Encode)
    return reader.op.encoding


def _reads_items(user: Value | None, lists: Value) -> bool:
    """And not just their counts."""
    match user:
        case Value(Totals() | Coordinates() | Lengths() | ir.Result()):
            return False
        case Value(Cut() | Twin(), (entries, _)):
            return entries is lists
        case Value(PooledLookup()):  # It never reads a string.
            return False
    return True
