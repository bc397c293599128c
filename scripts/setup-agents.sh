#!/bin/sh
# Installs the pinned agents into .tools/, for the tests. Without npm those tests are skipped.
set -eu
cd "$(dirname "$0")/.."

command -v npm >/dev/null || exit 0

# install FOLDER PACKAGE@VERSION
install() {
    folder=.tools/$1
    [ "$(cat "$folder/version" 2>/dev/null)" = "$2" ] && return
    echo "Installing $2 into $folder"
    mkdir -p "$folder"
    npm install --prefix "$folder" --no-audit --no-fund --loglevel error "$2"
    echo "$2" >"$folder/version"
}

install opencode opencode-ai@1.19.5
install reasonix reasonix@1.38.11
install gemini @google/gemini-cli@0.72.0
install codex-acp @agentclientprotocol/codex-acp@2.13.0
