"""Adds the pengdnn adapter to a oneDNN source tree. Applying it again changes nothing."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ADAPTER = Path(__file__).with_name("adapter")
KNOWN_VERSIONS = ("3.4", "3.7", "3.12")

_INCLUDE = '#include "cpu/pengdnn/lists.hpp"\n'
_CMAKE = "include(pengdnn/adapter.cmake)\n"
_FORWARD = r"^ *\{\{forward(?:, \w+)*\}, \{\n"
# Ours goes first, as the reorders' header brings in names that clash with other primitives'.
_FIRST_INCLUDE = r'^(?=#include "cpu/(?:cpu_engine|reorder/cpu_reorder).hpp"\n)'
_BY_DIRECTION = (
    *("batch_normalization", "convolution", "deconvolution", "eltwise", "inner_product"),
    *("layer_normalization", "lrn", "pooling", "prelu", "resampling", "rnn", "softmax"),
)
_REORDERED = "bf16 f16 f32_bf16 f32_f16 f32_f32 f32_s32 f32_s8 f32_u8 s32 s8 u8"
# For each file of src/cpu: what opens a list that we head, and our entry.
_LISTS = {
    "matmul/cpu_matmul_list.cpp": (r"REG_MATMUL_P\(\{\n", "CPU_INSTANCE(pengdnn::matmul_t)"),
    **{
        f"cpu_{name}_list.cpp": (_FORWARD, f"CPU_INSTANCE(pengdnn::{name}_t)")
        for name in _BY_DIRECTION
    },
    **{
        f"cpu_{name}_list.cpp": (
            rf"REG_{name.upper()}_P\(\{{\n",
            f"CPU_INSTANCE(pengdnn::{name}_t)",
        )
        for name in ("binary", "reduction", "shuffle")
    },
    **{
        f"cpu_{name}.cpp": (rf"REG_{name.upper()}_P\(\{{\n", f"INSTANCE(pengdnn::{name}_t)")
        for name in ("concat", "sum")
    },
    **{
        f"reorder/cpu_reorder_regular_{types}.cpp": (
            r"^ *\{\{\w+, [\w:]+, \d\}, \{\n",
            "CPU_REORDER_INSTANCE(pengdnn::reorder_t)",
        )
        for types in _REORDERED.split()
    },
}


class Refused(Exception):
    pass


def apply(root: Path) -> list[Path]:
    """Gives the files that changed. Nothing is written unless every edit finds its place."""
    version = _version(root)
    if ".".join(version.split(".")[:2]) not in KNOWN_VERSIONS:
        known = ", ".join(KNOWN_VERSIONS)
        raise Refused(f"{root} is oneDNN {version}, and the adapter knows only {known}")
    wanted = {root / name: content for name, content in _contents(root)}
    # An unchanged file keeps its time, and so is not compiled again.
    changed = [p for p, content in wanted.items() if not p.exists() or p.read_bytes() != content]
    for path in changed:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"{path.name}.partial")
        partial.write_bytes(wanted[path])
        partial.replace(path)
    # The build would compile what an earlier release left there.
    stale = [path for path in (root / "src/cpu/pengdnn").glob("*.?pp") if path not in wanted]
    for path in stale:
        path.unlink()
    return changed + stale


def _version(root: Path) -> str:
    top = root / "CMakeLists.txt"
    text = top.read_text(errors="replace") if top.is_file() else ""
    found = re.search(r'set\(PROJECT_VERSION "([^"]+)"\)', text)
    if not found or "oneDNN" not in text:
        raise Refused(f"{root} is not the top of a oneDNN source tree")
    return found[1]


def _contents(root: Path) -> Iterator[tuple[Path, bytes]]:
    for path in sorted(ADAPTER.rglob("*.*")):
        yield path.relative_to(ADAPTER), path.read_bytes()

    name = Path("src/cpu/CMakeLists.txt")
    text = (root / name).read_text("utf-8")
    yield name, (text if _CMAKE in text else f"{text}\n{_CMAKE}").encode()

    for file, (opening, entry) in _LISTS.items():
        name = Path("src/cpu", file)
        text = (root / name).read_text("utf-8")
        if _INCLUDE not in text:
            text = _inserted(text, _FIRST_INCLUDE, _INCLUDE, name)
            text = _inserted(text, opening, f"{' ' * 12}DNNL_PENGDNN_ONLY({entry})\n", name)
        yield name, text.encode()


def _inserted(text: str, after: str, line: str, name: Path) -> str:
    text, count = re.subn(after, lambda found: found[0] + line, text, flags=re.MULTILINE)
    if count == 0:
        raise Refused(f"{name} has no place for {line.strip()}; nothing was changed")
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the top of the oneDNN source tree")
    source = parser.parse_args().source
    try:
        changed = apply(source)
    except (Refused, OSError) as error:
        sys.exit(f"{parser.prog}: error: {error}")
    print(f"Changed {len(changed)} files of {source}." if changed else f"{source} is up to date.")
    print("Configure it with -DDNNL_USE_PENGDNN=ON -DPENGDNN_ROOT_DIR=DIR.")


if __name__ == "__main__":
    main()
