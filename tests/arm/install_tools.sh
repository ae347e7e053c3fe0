#!/usr/bin/env bash
# Installs whichever of the emulator, the cross compiler and llvm-mca is missing.
set -euo pipefail

missing=()
command -v qemu-aarch64 >/dev/null || missing+=(qemu-user)
command -v aarch64-linux-gnu-g++ >/dev/null || missing+=(g++-aarch64-linux-gnu)
command -v llvm-mca-22 >/dev/null || missing+=(llvm-22)
((${#missing[@]})) || exit 0

if ! command -v apt-get >/dev/null; then
  echo "The emulation tests need these Debian packages or their equivalents: ${missing[*]}" >&2
  exit 1
fi
as_root=()
((EUID == 0)) || as_root=(sudo)
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
  apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
