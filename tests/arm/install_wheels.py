"""Usage: install_wheels.py SYSROOT FOLDER. Installs our dependencies for SYSROOT's Python."""

import subprocess
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

sysroot, folder = map(Path, sys.argv[1:])
version = (sysroot / "usr/bin/python3").resolve().name.removeprefix("python")
project = tomllib.loads(Path("pyproject.toml").read_text())["project"]

# pip would evaluate the markers for this machine, whatever --platform says.
# The TensorFlow is the one that the other tests use. pyarrow is not needed to serve a model.
for_tests = project["optional-dependencies"]["dev"]
pinned = [each for each in for_tests if each.startswith(("tensorflow", "scipy"))]
listed = map(Requirement, project["dependencies"] + pinned)
requirements = [
    f"{each.name}{each.specifier}"
    for each in listed
    if not each.marker or each.marker.evaluate({"platform_machine": "aarch64"})
]
platforms = [f"--platform=manylinux{tag}_aarch64" for tag in ("2014", "_2_27", "_2_28")]
options = [f"--target={folder}", f"--python-version={version}", "--only-binary=:all:", *platforms]
pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-warn-conflicts"]
subprocess.run([*pip, *options, *requirements], check=True)
