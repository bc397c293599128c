#!/bin/sh
# Installs the pinned OpenCode into .tools/, for the tests. Without npm they are skipped.
set -eu
cd "$(dirname "$0")/.."

version=1.19.5
folder=.tools/opencode

command -v npm >/dev/null || exit 0
[ "$(cat "$folder/version" 2>/dev/null)" = "$version" ] && exit 0
echo "Installing OpenCode $version into $folder"
mkdir -p "$folder"
npm install --prefix "$folder" --no-audit --no-fund --loglevel error "opencode-ai@$version"
echo "$version" >"$folder/version"
