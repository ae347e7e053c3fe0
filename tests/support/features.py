"""Seeded strings, and tf.Example records that are written byte by byte."""

import struct

import numpy as np

WORDS = [b"", b"a", b"b", b"red", b"green", b"0", b"-7", b"\xff\xfe", b"\0", "né".encode()]


def word(rng):
    """FarmHash and the vocabulary take other paths at 4, 8, 16, 32 and 64 bytes."""
    kind = rng.integers(8)
    if kind < 4:
        return WORDS[rng.integers(len(WORDS))]
    return rng.bytes(rng.integers(3000 if rng.random() < 0.03 else 20 if kind < 7 else 140))


def words(rng, *shape):
    found = np.empty(shape, object)
    found.ravel()[:] = [word(rng) for _ in range(found.size)]
    return found


def integers(rng, *shape):
    edges = [0, -1, 1, 2**31, -(2**31), 2**63 - 1, -(2**63), 10**18, 9, 10]
    drawn = rng.integers(-(2**63), 2**63, shape) >> rng.integers(0, 64, shape)
    return np.where(rng.random(shape) < 0.3, rng.choice(np.array(edges), shape), drawn)


def varint(number):
    number, digits = int(number) % 2**64, b""
    while number >= 128:
        number, digits = number >> 7, digits + bytes([number & 127 | 128])
    return digits + bytes([number])


def field(number, content):
    return bytes([number << 3 | 2]) + varint(len(content)) + content


def feature(kind, values, is_packed=True):
    if kind == "bytes":
        return field(1, b"".join(field(1, value) for value in values))
    items = [struct.pack("<f", x) if kind == "float" else varint(x) for x in values]
    tag = b"\x0d" if kind == "float" else b"\x08"
    content = field(1, b"".join(items)) if is_packed else b"".join(tag + item for item in items)
    return field(2 if kind == "float" else 3, content if items else b"")


def entries(pairs):
    return b"".join(field(1, field(1, key) + field(2, value)) for key, value in pairs)


def values_of(rng, kind, count):
    if kind == "bytes":
        return list(words(rng, count))
    return list(rng.standard_normal(count) if kind == "float" else integers(rng, count))


def drawn_entries(rng, schema):
    """`schema` gives each key's kind and count. Keys are shuffled, missing, repeated or unknown."""
    schema = schema | {b"unknown": ("float", None), b"": ("bytes", None)}
    keys = [key for key in schema for _ in range(rng.choice(3, p=[0.2, 0.7, 0.1]))]
    for position in rng.permutation(len(keys)):
        kind, count = schema[keys[position]]
        values = values_of(rng, kind, count or rng.integers(6))
        yield keys[position], feature(kind, values, is_packed=rng.random() < 0.7)


def example(rng, schema):
    """Some are two records joined, which merge."""
    pairs = list(drawn_entries(rng, schema))
    cut = rng.integers(len(pairs) + 1) if rng.random() < 0.2 else 0
    return b"".join(field(1, entries(part)) for part in (pairs[:cut], pairs[cut:]) if part)


def damaged(rng, record):
    data = bytearray(record)
    for _ in range(rng.integers(1, 4)):
        at, way = rng.integers(len(data) + 1), rng.integers(6)
        byte = rng.choice([0, 1, 2, 8, 10, 13, 18, 26, 127, 128, 255, rng.integers(256)])
        if way < 3:
            data[at : at + 1] = [byte]
        elif way == 3:
            data[at:at] = [byte]
        else:
            del data[at : at + 1 if way == 4 else None]
    return bytes(data)
