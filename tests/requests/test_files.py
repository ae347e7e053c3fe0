"""Request files as people save them, and those that would take too much memory."""

import csv
import gzip
import io
import json
import tracemalloc
import zipfile
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from pengdnn import PengDNNError
from pengdnn.requests.files import read_requests
from pengdnn.requests.fitting import Input
from pengdnn.requests.labels import read_labels
from pengdnn.requests.size import MOST_BYTES, MOST_TEXT_BYTES


def signature(**inputs):
    return {key: Input(np.dtype(dtype), tuple(dims)) for key, (dtype, dims) in inputs.items()}


RANKER = signature(id=(np.int64, [-1, 1]), word=(object, [-1]), x=(np.float32, [-1, 2]))
DENSE = signature(x=(np.float32, [-1, 2]))
PARSER = signature(inputs=(object, [-1]))
ID = 2**53 + 1
COLUMNS = {"id": [ID, -2], "word": ["007", "é, NA"], "x": [[0.5, 1700000001], [-1, 2]]}
EXPECTED = {"id": [[ID], [-2]], "word": [b"007", "é, NA".encode()], "x": [[0.5, 1.7e9], [-1, 2]]}
ROWS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]
CSV = f'id,word,x_0,x_1\n{ID},007,0.5,1700000001\n-2,"é, NA",-1,2\n'


@pytest.fixture
def read(tmp_path):
    """Returns all the rows, by input."""

    def read(name, content, wanted=RANKER):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        requests = read_requests([tmp_path / name], {"serving_default": wanted})["serving_default"]
        assert all(r[key].dtype == wanted[key].dtype for r in requests for key in wanted)
        return {key: np.concatenate([r[key] for r in requests]).tolist() for key in wanted}

    return read


def lines(values):
    return "".join(json.dumps(value) + "\n" for value in values)


def separated(separator):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(csv.reader(io.StringIO(CSV)))
    return text.getvalue()


def as_parquet(columns, **options):
    parquet.write_table(pa.table(columns), file := io.BytesIO(), **options)
    return file.getvalue()


def as_npz(**arrays):
    np.savez_compressed(file := io.BytesIO(), **arrays)
    return file.getvalue()


FILES = {
    "clean.csv": CSV,
    "bom-crlf.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
    "semicolons.csv": separated(";"),
    "tabs.tsv": separated("\t"),
    "zipped.csv.gz": gzip.compress(CSV.encode()),
    "blank-rows.csv": "\n,,,\n" + CSV.replace("\n", "\n\n,,,\n \n"),
    "letter-case.csv": CSV.replace("id,word,x_0,x_1", "ID,Word,X[1],X[2]"),
    "words.csv": CSV.replace("x_0,x_1", "X 0,X-1"),
    "pandas.csv": f',x,word,id\n0,"[0.5, 1700000001]",007,{ID}.0\n1,"[-1, 2]","é, NA",-2.0',
    "padded.csv": f"x1 ; x0 ; word ; id\n1700000001 ; .5 ; 007 ; {ID}\n2 ; -1 ; é, NA ; -2\n",
    "note.csv": CSV.replace("\n", ',"a\n"\n').replace('x_1,"a\n"', "x_1,note"),
    "rows.jsonl": lines([ROWS[0], ROWS[1] | {"trace": [[1], 2]}]),
    "blank-rows.ndjson": "\ufeff\r\n" + lines(ROWS).replace("\n", "\r\n \r\n"),
    "utf-16.jsonl": lines(ROWS).encode("utf-16"),
    "bodies.jsonl": lines(
        [{"instances": ROWS[:1]}, {"inputs": {k: [x] for k, x in ROWS[1].items()}}]
    ),
    "spare-key.json": json.dumps({"instances": [ROWS[0] | {"trace": None}, ROWS[1]]}),
    "lists.parquet": as_parquet(COLUMNS | {"spare": [{"a": None}] * 2}, row_group_size=1),
    "numbered.parquet": as_parquet(
        {
            "ID": [Decimal(ID), Decimal(-2)],
            "word": pa.array(COLUMNS["word"]).dictionary_encode(),
            "x_0": [0.5, -1],
            "x_1": [1700000001, 2],
        }
    ),
    "delta.parquet": as_parquet(
        COLUMNS, use_dictionary=False, column_encoding={"word": "DELTA_BYTE_ARRAY"}
    ),
    "flat-ids.npz": as_npz(**COLUMNS),
}


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_rows(name, read):
    assert read(name, FILES[name]) == EXPECTED


FAULTS = [
    ("a.csv", CSV.replace("0.5", ""), "'x_0' is empty in data row 1"),
    (
        "a.csv",
        separated(";").replace(";2", ";2,5"),
        "'x_1' holds '2,5' in data row 2, but a number",
    ),
    ("a.csv", CSV.replace("-2", "1.23457E+17"), "an int64 in plain digits"),
    ("a.csv", CSV.replace("-2", "1.000"), "'id' holds '1.000' in data row 2"),
    ("a.csv", CSV.encode("cp1252"), "Save it as CSV UTF-8"),
    ("a.csv", "Monday's requests\n" + CSV, "first row must name all the columns"),
    ("a.csv", CSV + "1,2\n", "Expected 4 columns, got 2"),
    ("a.csv", CSV.replace("x_1", "x_2"), "not numbered in turn"),
    ("a.csv", CSV.replace("x_1", "id"), "several columns for 'id'"),
    ("a.csv", CSV.replace("word", "term"), "lacks 'word', and has 'term' instead"),
    ("a.csv", "id,word,x\n1,a,[1. 2.]", "but a JSON list"),
    ("a.csv", CSV.splitlines()[0], "holds no rows"),
    ("a.csv", 'id,x_0,x_1,word\n1,2,3,"a\n4,5,6,b\n', "a quote in data row 1 is never closed"),
    ("a.parquet", as_parquet(pa.table(COLUMNS)[:0]), "holds no rows"),
    ("a.parquet", as_parquet(COLUMNS | {"x": [[1, 2, 3]] * 2}), "but each row needs 2"),
    ("a.parquet", as_parquet(COLUMNS | {"id": [{"a": 1}] * 2}), "'id' holds {'a': 1}"),
    ("a.csv", "\n", "holds no rows"),
    ("a.csv.gz", gzip.compress(CSV.encode())[:-9], "ended before"),
    ("a.jsonl", lines(ROWS) + "\n{", "line 4 is not valid JSON"),
    ("a.jsonl", lines([*ROWS, {"id": 1, "word": ""}]), "only one of lines 1 and 3 has 'x'"),
    ("a.jsonl", lines([{"instances": ROWS}, {"inputs": {}}]), "line 2 of"),
    ("a.jsonl", lines([*ROWS * 200, ROWS[0] | {"x": [1, None]}]), "is needed, in row 401"),
    ("a.csv", CSV.partition("\n")[2], "its columns are named '0.5', '007'"),
    ("a.json", lines(ROWS), "name it .jsonl"),
    ("a.parquet", as_parquet(COLUMNS)[:-9], "not readable Parquet"),
    ("a.parquet", as_parquet(COLUMNS | {"word": ["a", None]}), "'word' has a null in row 2"),
    ("a.parquet", as_parquet(COLUMNS | {"x": [[1], [1, 2, 3]]}), "rows of different lengths"),
    ("a.parquet", as_parquet(COLUMNS | {"id": ["1", "2"]}), "'id' holds b'1', but int64"),
    ("a.npz", as_npz(**COLUMNS | {"id": [2.0**63, 0]}), "values that int64 cannot hold"),
    ("a.npz", as_npz(**COLUMNS | {"id": np.uint64([2**63, 0])}), "values that int64 cannot hold"),
    ("a.log", b"", "it is not named .npz"),
]


@pytest.mark.parametrize(("name", "content", "message"), FAULTS, ids=[f[2] for f in FAULTS])
def test_a_refusal_names_the_file_and_the_cause(name, content, message, read):
    with pytest.raises(PengDNNError) as refusal:
        read(name, content)
    assert name in str(refusal.value) and message in str(refusal.value)


def test_an_input_may_be_named_like_a_bodys_key(read):
    wanted = signature(inputs=(np.int32, [-1, 2]))
    for content in [{"inputs": [1, 2]}] * 2, [{"inputs": [[1, 2]] * 2}], [[1, 2]] * 2:
        assert read("a.jsonl", lines(content), wanted) == {"inputs": [[1, 2]] * 2}


def headers_only(**shapes):
    """Reading any of these arrays fails."""
    with zipfile.ZipFile(file := io.BytesIO(as_npz(x=[[1, 2]])), "a") as archive:
        for key, shape in shapes.items():
            with archive.open(f"{key}.npy", "w") as member:
                header = {"descr": "<f4", "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(member, header)
    return file.getvalue()


def test_only_arrays_that_fit_are_expanded(read):
    assert read("a.npz", headers_only(y=(10**12, 2)), DENSE) == {"x": [[1, 2]]}
    wanted = signature(y=(np.float32, [-1, 2]))
    for message, shape in {
        r"has shape \(9, 3\)": (9, 3),
        "over the limit of 1,024 MiB": (MOST_BYTES // 16 + 1, 2),
        "damaged": (9, 2),
    }.items():
        with pytest.raises(PengDNNError, match=message):
            read("a.npz", headers_only(y=shape), wanted)


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_small_files_that_expand_past_the_limit_take_no_memory(read, tmp_path):
    def refuse(*arguments):
        with pytest.raises(PengDNNError, match="over the limit"):
            read(*arguments)

    words = pa.DictionaryArray.from_arrays(np.zeros(2000, np.int32), ["a" * 2**20])
    for arguments in (
        ("a.jsonl.gz", gzip.compress(b" " * 2**20) * (MOST_TEXT_BYTES // 2**20 + 1)),
        ("a.parquet", as_parquet({"inputs": words}, store_schema=False), PARSER),
    ):
        assert peak_bytes(lambda: refuse(*arguments)) < 2**23  # noqa: B023
    assert pa.default_memory_pool().max_memory() < 2**27

    (tmp_path / "labels.npz").write_bytes(headers_only(y=(MOST_BYTES,)))
    with pytest.raises(PengDNNError, match="over the limit"):
        read_labels(tmp_path / "labels.npz")


def test_wider_rows_and_twin_signatures_take_no_more_memory(tmp_path):
    rows = np.ones((2**21, 2))
    np.savez(tmp_path / "a.npz", x=rows)
    peak = peak_bytes(lambda: read_requests([tmp_path / "a.npz"], {"a": DENSE, "b": DENSE}))
    assert peak < 1.5 * rows.astype(np.float32).nbytes


def test_a_repeated_key_is_found_among_very_many(read):
    members = ", ".join(f'"{number}": 0' for number in [*range(200_000), 7])
    with pytest.raises(PengDNNError, match="the key '7' appears twice"):
        read("a.json", f'{{"inputs": {{{members}}}}}')
