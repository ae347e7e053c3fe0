#!/usr/bin/env bash
# Builds pengdnn with $CXX for the Python in the sysroot $1, and installs it in the folder $2.
set -euo pipefail

sysroot=$(realpath "$1")
python=$(basename "$(realpath "$sysroot/usr/bin/python3")")
export SETUPTOOLS_EXT_SUFFIX=.cpython-${python//[^0-9]/}-aarch64-linux-gnu.so
export CXXFLAGS="-I$sysroot/usr/include/$python -idirafter $sysroot/usr/include"
"$PIP" install --quiet --no-deps --target "$2" .
