"""Builds C programs against the library that runs bundles."""

import subprocess
from pathlib import Path

import numpy as np

from support.native import COMPILER

EXAMPLE = Path(__file__).parents[2] / "examples/score.c"


def built(source, folder, compiler=COMPILER):
    """`folder` holds the library."""
    links = f"-L{folder}/lib", "-lpengdnn_bundle", f"-Wl,-rpath,{folder}/lib", "-pthread"
    options = "-xc", "-std=c11", "-Wall", "-Werror", f"-I{folder}/include"
    subprocess.run([*compiler, *options, source, *links, "-o", folder / source.stem], check=True)
    return folder / source.stem


def assert_example_is_right(command, bundle, stock):
    """The bundle is of `bundles.ranker`."""
    for word in "lima", "x" * 20, "y" * 50, "z" * 200:
        lines = subprocess.check_output([*command, bundle, "3", word], text=True).splitlines()
        text = np.array([word.encode()] * 3, object)
        scores, _ = stock({"ids": [1] * 3, "x": np.ones((3, 3)), "city": text, "user": text})
        np.testing.assert_allclose(np.float32(lines[0].split()[1:]), scores[:, 0], 1e-5)
        assert lines[1] == "y01:" + f" {word}/{word}" * 3
