#!/usr/bin/env bash
# Unpacks the source of oneDNN that Debian's suite $2 has into the folder $1, from the mirror that
# apt is set to use. It needs no root: apt keeps its state in a folder of its own, and only downloads.
set -euo pipefail

goal=$(realpath -m "$1")
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | awk '/\/debian\/$/ && !n++')
if [[ -z $mirror ]]; then
  echo "apt has no Debian mirror here. Name a oneDNN source tree with ONEDNN_SOURCE=DIR." >&2
  exit 1
fi

state=$(mktemp -d "$goal.XXXXXX")
trap 'rm -rf "$state"' EXIT
cd "$state"
mkdir -p lists/partial archives/partial tree
touch status
keys=/usr/share/keyrings/debian-archive-keyring.gpg
echo "deb-src [signed-by=$keys] $mirror $2 main" > sources.list
apt=(
  apt-get -qq -o Debug::NoLocking=1 -o APT::Sandbox::User="$(id -un)" -o Dir::Cache="$state"
  -o Dir::State="$state" -o Dir::State::status="$state/status"
  -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts=/dev/null
)
"${apt[@]}" update
"${apt[@]}" source --download-only onednn
tar --extract --file onednn_*.orig.tar.* --directory tree --strip-components 1
mv --no-target-directory tree "$goal"
