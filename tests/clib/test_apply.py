"""integrations/onednn/apply.py on a mock tree. `make test-onednn` applies it to a real one."""

import subprocess
import sys
from pathlib import Path

import pytest

APPLY = Path(__file__).parents[2] / "integrations/onednn/apply.py"
_TYPED = "{{forward, f32, f32, f32}, {\nfirst\n{{backward_data, f32, f32, f32}, {\nother\n"
_DIRECTED = "batch_normalization deconvolution eltwise layer_normalization lrn pooling prelu"
_REORDERED = "bf16 f16 f32_bf16 f32_f16 f32_f32 f32_s32 f32_s8 f32_u8 s32 s8 u8"
_LISTS = {
    "matmul/cpu_matmul_list": "REG_MATMUL_P({\nfirst\n",
    **{f"cpu_{name}": f"REG_{name.upper()}_P({{\nfirst\n" for name in ("concat", "sum")},
    **{
        f"cpu_{name}_list": f"REG_{name.upper()}_P({{\nfirst\n"
        for name in ("binary", "reduction", "shuffle")
    },
    **{f"cpu_{name}_list": _TYPED for name in ("inner_product", "convolution")},
    **{
        f"cpu_{name}_list": "{{forward}, {\nfirst\n{{backward}, {\nother\n"
        for name in (*_DIRECTED.split(), "resampling", "rnn", "softmax")
    },
    **{
        f"reorder/cpu_reorder_regular_{types}": "{{s8, data_type::undef, 0}, {\nfirst\n"
        for types in _REORDERED.split()
    },
}


def make_tree(root, version="3.7.2"):
    (root / "src/cpu/matmul").mkdir(parents=True)
    (root / "src/cpu/reorder").mkdir()
    (root / "CMakeLists.txt").write_text(f'# oneDNN\nset(PROJECT_VERSION "{version}")\n')
    (root / "src/cpu/CMakeLists.txt").write_text("add_library(cpu)\n")
    for name, text in _LISTS.items():
        (root / f"src/cpu/{name}.cpp").write_text(f'#include "cpu/cpu_engine.hpp"\n{text}')


def apply(root):
    return subprocess.run([sys.executable, APPLY, root], capture_output=True, text=True)


def state(root):
    return {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in root.rglob("*") if p.is_file()}


def test_it_heads_each_list_once(tmp_path):
    make_tree(tmp_path)
    assert apply(tmp_path).returncode == 0
    for name in _LISTS:
        lines = (tmp_path / f"src/cpu/{name}.cpp").read_text().splitlines()
        assert [i + 1 for i, line in enumerate(lines) if "pengdnn::" in line] == [
            lines.index("first")
        ]
    assert (tmp_path / "cmake/FindPengDNN.cmake").exists()
    once = state(tmp_path)
    assert "up to date" in apply(tmp_path).stdout
    assert state(tmp_path) == once


def test_an_earlier_releases_sources_are_removed(tmp_path):
    make_tree(tmp_path, "3.4.0")
    apply(tmp_path)
    (earlier := tmp_path / "src/cpu/pengdnn/passes.cpp").touch()
    assert "Changed 1 files" in apply(tmp_path).stdout
    assert not earlier.exists()


@pytest.mark.parametrize(
    ("version", "damaged", "message"),
    [
        ("3.9.1", None, "is oneDNN 3.9.1, and the adapter knows only 3.4, 3.7, 3.12"),
        ("3.70", None, "is oneDNN 3.70"),
        ("3.7.2", "src/cpu/cpu_concat.cpp", "cpu_concat.cpp has no place for"),
        ("3.7.2", "CMakeLists.txt", "is not the top of a oneDNN source tree"),
    ],
)
def test_a_tree_that_it_does_not_know_is_left_alone(tmp_path, version, damaged, message):
    make_tree(tmp_path, version)
    if damaged:
        (tmp_path / damaged).write_text("")
    before, process = state(tmp_path), apply(tmp_path)
    assert process.returncode == 1
    assert message in process.stderr
    assert state(tmp_path) == before
