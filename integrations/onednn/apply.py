"""Adds the pengdnn adapter to a oneDNN source tree. Applying it again changes nothing."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ADAPTER = Path(__file__).with_name("adapter")
KNOWN_VERSIONS = ("3.4", "3.7")

_INCLUDE = '#include "cpu/pengdnn/lists.hpp"\n'
_CMAKE = "include(pengdnn/adapter.cmake)\n"
_FORWARD = r"^ *\{\{forward\}, \{\n"
_TYPED = r"^ *\{\{forward, (?:f32, f32|bf16, bf16|f16, f16|[su]8, s8), \w+\}, \{\n"
# For each file of src/cpu: what opens a list that we head, and our entry.
_LISTS = {
    "matmul/cpu_matmul_list.cpp": (r"REG_MATMUL_P\(\{\n", "CPU_INSTANCE(pengdnn::matmul_t)"),
    "cpu_inner_product_list.cpp": (_TYPED, "CPU_INSTANCE(pengdnn::inner_product_t)"),
    "cpu_convolution_list.cpp": (_TYPED, "CPU_INSTANCE(pengdnn::convolution_t)"),
    "cpu_eltwise_list.cpp": (_FORWARD, "CPU_INSTANCE(pengdnn::eltwise_t)"),
    "cpu_softmax_list.cpp": (_FORWARD, "CPU_INSTANCE(pengdnn::softmax_t)"),
    "cpu_layer_normalization_list.cpp": (_FORWARD, "CPU_INSTANCE(pengdnn::layer_normalization_t)"),
    "cpu_concat.cpp": (r"REG_CONCAT_P\(\{\n", "INSTANCE(pengdnn::concat_t)"),
}


class Refused(Exception):
    pass


def apply(root: Path) -> list[Path]:
    """Gives the files that changed. Nothing is written unless every edit finds its place."""
    version = _version(root)
    if ".".join(version.split(".")[:2]) not in KNOWN_VERSIONS:
        known = " and ".join(KNOWN_VERSIONS)
        raise Refused(f"{root} is oneDNN {version}, and the adapter knows only {known}")
    wanted = {root / name: content for name, content in _contents(root)}
    # An unchanged file keeps its time, and so is not compiled again.
    changed = [p for p, content in wanted.items() if not p.exists() or p.read_bytes() != content]
    for path in changed:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"{path.name}.partial")
        partial.write_bytes(wanted[path])
        partial.replace(path)
    return changed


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
            text = _inserted(text, r'^#include "cpu/cpu_engine.hpp"\n', _INCLUDE, name)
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
