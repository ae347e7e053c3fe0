"""Reads request files, and finds the signatures that each request fits."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from pengdnn.errors import PengDNNError
from pengdnn.requests import npz, rest
from pengdnn.requests.fitting import Inputs, Misfit, Part, Request, listed
from pengdnn.requests.size import reading

Signatures = Mapping[str, Inputs | str]
"""By signature: its inputs, or why no file can hold them."""
Reader = Callable[[Path], list[Part]]


def read_requests(
    paths: Iterable[Path], signatures: Signatures, read_other: Reader | None = None
) -> dict[str, list[Request]]:
    """The files' requests, in order, for each signature that they fit. Each must fit one.

    `read_other` is a host's reader for its own formats. It gets the files of any other name.
    """
    requests: dict[str, list[Request]] = defaultdict(list)
    for path in paths:
        with reading(path):
            parts = _reader(path, read_other)(path)
        for part in parts:
            for name, fitting in _fitting(path, part, signatures).items():
                requests[name] += fitting
    return dict(requests)


def _reader(path: Path, read_other: Reader | None) -> Reader:
    match suffix := Path(path.name.lower().removesuffix(".gz")).suffix:
        case ".npz":
            return npz.read_npz
        case ".json":
            return rest.read_json
        case ".jsonl" | ".ndjson":
            return rest.read_json_lines
        case ".csv" | ".tsv" | ".parquet":
            try:  # Only now, since a server that imports the op has no use for Arrow.
                from pengdnn.requests import csv_files, parquet_files
            except ImportError as error:
                raise PengDNNError(f"tables need `pip install pyarrow` ({error})") from error
            return parquet_files.read_parquet if suffix == ".parquet" else csv_files.read_csv
    if read_other is None:
        raise PengDNNError("it is not named .npz, .json, .jsonl, .csv or .parquet")
    return read_other


def _fitting(path: Path, part: Part, signatures: Signatures) -> dict[str, list[Request]]:
    """The part's requests by signature, those with the most inputs first."""
    subject = f"{part.place} of {path}" if part.place else path
    if part.signature and part.signature not in signatures:
        raise PengDNNError(
            f"{subject} asks for the signature {part.signature!r}, but the model has "
            f"{listed(signatures)}"
        )
    fitting: dict[str, list[Request]] = {}
    misfits: dict[str, Misfit] = {}
    for name in [part.signature] if part.signature else signatures:
        if isinstance(inputs := signatures[name], str):
            misfits[name] = Misfit(inputs)
        elif twins := [other for other in fitting if signatures[other] == inputs]:
            fitting[name] = fitting[twins[0]]
        else:
            try:
                with reading(path):
                    fitting[name] = part.requests(inputs)
            except Misfit as misfit:
                misfits[name] = misfit
    if not fitting:
        nearest = min(misfits, key=lambda name: misfits[name].missing_share)
        raise PengDNNError(f"{subject} does not fit the signature {nearest!r}: {misfits[nearest]}")
    return dict(sorted(fitting.items(), key=lambda each: -len(signatures[each[0]])))
