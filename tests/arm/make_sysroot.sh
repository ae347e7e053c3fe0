#!/usr/bin/env bash
# Unpacks the distribution's AArch64 Python into the folder $1. It needs no root: apt keeps its
# state in a folder of its own, and only downloads.
set -euo pipefail

sysroot=$(realpath -m "$1")
state=$sysroot.apt
rm -rf "$sysroot" "$state"
mkdir -p "$sysroot" "$state"/{lists,archives}/partial
touch "$state/status"
apt=(
  apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1
  -o APT::Sandbox::User="$(id -un)" -o Dir::State="$state" -o Dir::State::status="$state/status"
  -o Dir::Cache="$state"
)
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends python3 libpython3-dev libstdc++6
for package in "$state"/archives/*.deb; do dpkg -x "$package" "$sysroot"; done
rm -rf "$state"
