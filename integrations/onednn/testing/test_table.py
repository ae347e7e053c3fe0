"""The table in docs/onednn.md lists just what runs on pengdnn."""

import os
import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[3] / "docs/onednn.md"
_IMAGE, _BOX = "mb2ic16ih6", "2x16x6x6"
_LAYER = f"--dir=FWD_I {_IMAGE}oc16kh3"
_PRODUCT_TYPES = "--dt={0}:{1}:{0}"
# Each primitive's driver, its options for a type and for a layout, and a problem.
PRIMITIVES = {
    "Matmul": ("matmul", _PRODUCT_TYPES, "--stag={0} --wtag=abx --dtag={0}", f"{_BOX}:{_BOX}"),
    "Inner product": ("ip", _PRODUCT_TYPES, "--stag={0}", f"--dir=FWD_I {_IMAGE}oc16"),
    "Convolution": ("conv", _PRODUCT_TYPES, "--stag={0} --dtag={0}", _LAYER),
    "Deconvolution": ("deconv", _PRODUCT_TYPES, "--stag={0} --dtag={0}", _LAYER),
    "Eltwise": (
        "eltwise",
        "--dt={0}",
        "--tag={0}",
        f"--dir=FWD_I --alg=relu --alpha=0 --beta=0 {_BOX}",
    ),
    "Binary": ("binary", "--sdt={0}:{0} --ddt={0}", "--stag={0}:{0}", f"{_BOX}:{_BOX}"),
    "PReLU": ("prelu", "--sdt={0}:{0}", "--stag={0}:{0}", f"--dir=FWD_I {_BOX}:{_BOX}"),
    "Sum": ("sum", "--sdt={0}:{0} --ddt={0}", "--stag={0}:{0}", _BOX),
    "Reorder": ("reorder", "--sdt={0} --ddt={0}", "--stag=abx --dtag={0}", _BOX),
    "Concat": ("concat", "--sdt={0} --ddt={0}", "--stag={0}:{0}", f"{_BOX}:{_BOX}"),
    "Shuffle": ("shuffle", "--dt={0}", "--tag={0}", f"--group=4 {_BOX}"),
    "Reduction": ("reduction", "--sdt={0} --ddt={0}", "--stag={0}", f"--alg=max {_BOX}:2x16x1x1"),
    "Softmax": ("softmax", "--sdt={0} --ddt={0}", "--stag={0}", f"--dir=FWD_I {_BOX}"),
    "Layer normalization": ("lnorm", "--dt={0}", "--tag={0}", f"--dir=FWD_I {_BOX}"),
    "Batch normalization": ("bnorm", "--dt={0}", "--tag={0}", f"--dir=FWD_I --flags=G {_IMAGE}"),
    "Pooling": ("pool", "--dt={0}", "--tag={0}", f"--dir=FWD_I {_IMAGE}kh3"),
    "Resampling": ("resampling", "--sdt={0} --ddt={0}", "--tag={0}", f"{_IMAGE}oh9"),
    "LRN": ("lrn", "--dt={0}", "--tag={0}", f"--dir=FWD_I {_IMAGE}"),
    "RNN": ("rnn", "--cfg={2}", "--tag={1}", "--prop=FWD_I --alg=VANILLA_LSTM l1t2mb3sic16"),
}
TYPES = "f32", "bf16", "f16", "s32", "s8", "u8"
# As tags of an image, and of a recurrent layer's tensors.
LAYOUTS = {"plain": ("axb", "abc:any:abc"), "blocked": ("aBx8b", "aBc8b:any:abc")}
ATTRIBUTES = {
    "scales": ("--attr-scales=src:common:2", "--attr-scales=msrc0:common:2"),
    "zero points": ("--attr-zero-points=src:common:2",),
    "eltwise": ("--attr-post-ops=relu",),
    "sum": ("--attr-post-ops=sum",),
    "binary": ("--attr-post-ops=add:f32:per_oc",),
    "PReLU": ("--attr-post-ops=prelu:per_oc",),
    "run-time sizes": ("--runtime_dims_masks=4:0", "--runtime-dim-mask=1"),
}


def documented(primitive):
    (row,) = re.findall(rf"^\| {primitive} \|(.*)\|$", DOCS.read_text(), re.MULTILINE)
    return [{word.strip() for word in cell.split(",")} - {""} for cell in row.split("|")[:3]]


@pytest.mark.skipif(bool(os.environ.get("ONEDNN_BUILD")), reason="rivals would take some cases")
@pytest.mark.parametrize("primitive", PRIMITIVES)
def test_a_row(benchdnn, primitive):
    driver, typed, laid_out, problem = PRIMITIVES[primitive]
    if (benchdnn.version, driver) == ("3.4", "rnn"):
        pytest.skip("this driver cannot choose layouts")
    name = primitive.lower().replace(" ", "_")

    def is_ours(kind="f32", layout="plain", attribute=""):
        is_byte = kind in ("s8", "u8")
        types = typed.format(kind, "s8" if is_byte else kind, kind * 4 if is_byte else kind)
        options = (
            f"--{driver} -v5 {types} {laid_out.format(*LAYOUTS[layout])} {attribute} {problem}"
        )
        printed = benchdnn.run(benchdnn.program, *options.split(), verbose="profile_exec").stdout
        # Some drivers take an option and do nothing with it.
        is_set = "--attr" not in attribute or re.search(rf"exec,cpu,{name},.*,attr-", printed)
        return is_set and re.search("(?s)implementation: pengdnn:.*0:(PASSED|MISTR)", printed)

    taken = [
        {kind for kind in TYPES if is_ours(kind)},
        {layout for layout in LAYOUTS if is_ours(layout=layout)},
        {
            name
            for name, spellings in ATTRIBUTES.items()
            if any(is_ours(kind, attribute=each) for kind in ("f32", "s8") for each in spellings)
        },
    ]
    if benchdnn.version == "3.7":
        assert taken == documented(primitive)
    else:  # What oneDNN itself accepts differs a little.
        assert taken[1] == documented(primitive)[1] and "f32" in taken[0]
