"""`pengdnn.load`: requests of any form, bad ones, and bundles that must be refused."""

import pickle
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import pengdnn
from pengdnn.targets import TARGETS, host_target
from support.bundles import assert_agree, bundled, request
from support.models import Loaded, assert_same

WITHOUT_A_COMPILER = """
import pickle, sys
sys.modules.update(dict.fromkeys(["tensorflow", "torch", "llvmlite", "ml_dtypes"]))
import pengdnn
reply = pengdnn.load(sys.argv[1])(**pickle.load(sys.stdin.buffer))
assert "libLLVM" not in (maps := open("/proc/self/maps").read()) and "llvmlite" not in maps
pickle.dump(list(reply.values()), sys.stdout.buffer)
"""


def test_every_batch_size(bundle, source, our_kernel_runs):
    model = assert_agree(bundle, source, *map(request, (0, 1, 7, 3000)))
    assert (model.inputs["x"].shape, model.inputs["x"].dtype) == ((None, 3), np.float32)
    assert list(model.outputs) == ["y00", "y01"]


def test_it_imports_no_framework_and_no_compiler(bundle, source):
    command, given = [sys.executable, "-c", WITHOUT_A_COMPILER, bundle], request(9)
    reply = subprocess.check_output(command, input=pickle.dumps(given))
    assert_same(pickle.loads(reply), Loaded(source)(given))


def test_other_forms_of_a_request(bundle):
    model, given = pengdnn.load(bundle), request(6)
    expected = list(model(given).values())
    for change in [
        {"city": given["city"].astype("S"), "user": given["user"].astype("U")},
        {"city": given["city"].astype("U").astype(object), "user": given["user"].tolist()},
        {"city": given["city"].astype("U").astype("T")},
        {"ids": given["ids"].astype(np.int32), "x": given["x"].astype(">f8")},
        {"ids": given["ids"].astype(np.longlong), "x": np.asfortranarray(given["x"])},
        {"ids": given["ids"].tolist(), "user": np.repeat(given["user"], 2)[::2]},
    ]:
        assert_same(model(**dict(reversed((given | change).items()))).values(), expected)
    assert model(request(1) | {"user": [b"a\0"]})["y01"][0].endswith(b"/a\0")


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"ids": np.array([0, 40])}, IndexError, r"input 'ids'.*\[1\] = 40 is not in \[0, 40\)"),
        ({"ids": np.array([0.5, 1])}, ValueError, "'ids' has float64 values that int64 cannot"),
        ({"x": np.zeros((2, 4), np.float32)}, ValueError, r"'x' has shape \[2, 4\], but \[\?, 3\]"),
        ({"x": np.zeros((5, 3), np.float32)}, ValueError, r"'x' has shape \[5, 3\], but \[2, 3\]"),
        ({"x": [[1, 2, 3], [4]]}, ValueError, "'x' is no array"),
        ({"x": np.array([["a"] * 3] * 2)}, ValueError, "'x' has type <U1"),
        ({"city": np.array([b"a", None], object)}, ValueError, "'city' holds None"),
        (
            {"city": np.array(["a", "\ud800"], object)},
            ValueError,
            "'city' has a string that is not",
        ),
        ({"city": np.arange(2)}, ValueError, "'city' has type int64"),
        ({"y": 1}, ValueError, "no input 'y'"),
    ],
)
def test_a_bad_request_names_its_input_and_harms_no_other(bundle, change, error, message):
    model = pengdnn.load(bundle)
    before = model(request(2))
    with pytest.raises(error, match=message):
        model(**request(2) | change)
    assert_same(model(request(2)).values(), before.values())


def test_inputs_that_are_missing_or_unnamed(bundle):
    model = pengdnn.load(bundle)
    with pytest.raises(ValueError, match="lacks 'city', 'user', 'x'"):
        model(ids=[1])
    with pytest.raises(TypeError, match="by name"):
        model(*request(2).values())


def test_many_threads_at_once(bundle, source):
    model, stock = pengdnn.load(bundle), Loaded(source)
    requests = [request(rows, seed) for seed, rows in enumerate([1, 2000, 33, 600] * 2)]

    def client(given):
        expected = stock(given)
        for _ in range(20):
            assert_same(model(given).values(), expected)
            with pytest.raises(IndexError):
                model(given | {"ids": given["ids"] - 99})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(client, requests))


def test_weights_are_mapped_from_their_file(copy):
    def mappings():
        lines = Path("/proc/self/maps").read_text().splitlines()
        return [line.split()[1] for line in lines if line.endswith(str(copy / "weights.bin"))]

    model = pengdnn.load(copy)
    assert mappings() == ["r--s"]
    del model
    assert mappings() == []


@pytest.mark.parametrize("name", ["manifest.json", "index.bin", "weights.bin", "*.program"])
def test_a_damaged_file_is_refused_by_name(copy, name):
    file = min(copy.glob(name))
    whole = file.read_bytes()
    flips = (
        whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in (0, 40, len(whole) - 1)
    )
    for damaged in *flips, whole[:-1], whole[:9], b"", whole + b" ":
        file.write_bytes(damaged)
        with pytest.raises(pengdnn.PengDNNError, match=f"{file.name} is damaged or truncated"):
            pengdnn.load(copy)
    file.unlink()
    with pytest.raises(pengdnn.PengDNNError, match=f"{file.name}: No such file"):
        pengdnn.load(copy)


def test_a_newer_bundle_is_refused(copy):
    for name, old, new in [
        ("index.bin", b"BNDL" + struct.pack("<q", 1), b"BNDL" + struct.pack("<q", 2)),
        ("manifest.json", b'"format": 1', b'"format": 2, "novelty": 0'),
    ]:
        (copy / name).write_bytes((copy / name).read_bytes().replace(old, new))
        with pytest.raises(pengdnn.PengDNNError, match=r"has format 2, .* upgrade pengdnn"):
            pengdnn.load(copy)


def test_one_for_another_cpu_or_no_bundle_at_all(source, tmp_path):
    other = TARGETS["neon" if host_target().arch == "x86_64" else "avx2"]
    foreign = bundled(source, request(3), tmp_path / "foreign", targets=[other])
    for folder, message in (foreign, f"compiled for {other.name} "), (source, "pengdnn export"):
        with pytest.raises(pengdnn.PengDNNError, match=message):
            pengdnn.load(folder)
