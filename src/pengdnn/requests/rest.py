"""JSON as TensorFlow Serving's REST `predict` takes it: whole bodies, or their rows."""

import base64
import io
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pengdnn.errors import PengDNNError
from pengdnn.requests.fitting import (
    Inputs,
    Misfit,
    Part,
    Request,
    conform,
    in_batches,
    objects,
    unnamed,
)
from pengdnn.requests.size import text_bytes


def read_json(path: Path) -> list[Part]:
    return [_body(_parsed(text_bytes(path), "it"))]


def read_json_lines(path: Path) -> list[Part]:
    """Each line is a body, or each is a row."""
    lines = dict(_lines(text_bytes(path)))
    if not lines:
        raise PengDNNError("it holds no rows")
    if any(map(_is_body, lines.values())):
        return [_body(body, f"line {number}") for number, body in lines.items()]
    has_inputs = all(isinstance(line, dict) and "inputs" in line for line in lines.values())
    return [Part(partial(_bodies_or_rows if has_inputs else _rows, lines))]


def _lines(content: bytes) -> Iterator[tuple[int, Any]]:
    try:
        text = io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content))
        for number, line in enumerate(text, 1):
            if not line.isspace():
                yield number, _parsed(line.rstrip(), f"line {number}")
    except UnicodeError as error:
        raise PengDNNError(f"it is not UTF-8 text ({error})") from error


def _parsed(text: str | bytes, subject: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_json_object)
    except UnicodeError as error:
        raise PengDNNError(f"it is not UTF-8 text ({error})") from error
    except (ValueError, RecursionError) as error:
        cause = str(error)
        if isinstance(text, str):  # One line, which `subject` numbers.
            cause = cause.replace("line 1 ", "")
        elif cause.startswith("Extra data"):
            cause += ". If it has a value on each line, name it .jsonl"
        raise PengDNNError(f"{subject} is not valid JSON: {cause}") from error


def _json_object(pairs: list[tuple[str, Any]]) -> object:
    match pairs:
        case [("b64", str(text))]:
            return base64.b64decode(text, validate=True)
    if len(members := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r:.80} appears twice in an object")
    return members


def _is_body(line: Any) -> bool:
    """Whether a line is certainly a whole body. In a row, "inputs" may name an input."""
    match line:
        case {"instances": list()} | {"inputs": dict()} | {"inputs": _, "signature_name": _}:
            return True
    return False


def _bodies_or_rows(lines: dict[int, Any], inputs: Inputs) -> list[Request]:
    """Reads lines that all have "inputs". In a row its value has one axis fewer than in a body."""
    if wanted := inputs.get("inputs"):
        first = next(iter(lines.values()))["inputs"]
        if len(inputs) > 1 or objects("inputs", first).ndim < len(wanted.dims or ()):
            return _rows(lines, inputs)
    bodies = (_body(body, f"line {number}") for number, body in lines.items())
    return [request for body in bodies for request in body.requests(inputs)]


def _body(body: Any, place: str = "") -> Part:
    if not isinstance(body, dict) or ("instances" in body) == ("inputs" in body):
        raise PengDNNError(f'{place or "it"} must be an object with either "instances" or "inputs"')
    if "instances" in body and not (isinstance(body["instances"], list) and body["instances"]):
        raise PengDNNError(f'in {place or "it"}, "instances" must be a list of at least one row')

    def requests(inputs: Inputs) -> list[Request]:
        if "inputs" in body:
            return [_request(body["inputs"], inputs)]
        numbers = range(1, len(body["instances"]) + 1)
        return [_request(_columns(body["instances"], "instances", numbers, inputs), inputs)]

    return Part(requests, str(name) if (name := body.get("signature_name")) else None, place)


def _rows(lines: dict[int, Any], inputs: Inputs) -> list[Request]:
    columns = _columns(list(lines.values()), "lines", list(lines), inputs)
    return in_batches(
        len(lines), inputs, lambda rows: _request({k: x[rows] for k, x in columns.items()}, inputs)
    )


def _columns(rows: list[Any], noun: str, numbers: Sequence[int], inputs: Inputs) -> dict[str, Any]:
    """Keys that the signature lacks come along empty, for messages."""
    if not isinstance(rows[0], dict):
        return unnamed(rows, inputs)
    named = inputs.keys() & rows[0].keys()
    for number, row in zip(numbers, rows, strict=True):
        keys = inputs.keys() & row.keys() if isinstance(row, dict) else set()
        if odd := keys ^ named:
            raise Misfit(f"only one of {noun} {numbers[0]} and {number} has {min(odd)!r}")
    return {key: [row[key] for row in rows] if key in named else [] for key in rows[0]}


def _request(content: Any, inputs: Inputs) -> Request:
    named = content if isinstance(content, dict) else unnamed(content, inputs)
    return conform({k: objects(k, x if k in inputs else []) for k, x in named.items()}, inputs)
