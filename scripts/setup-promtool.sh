#!/bin/sh
# Makes sure that promtool, which tests the alerts, is on PATH or in .tools/promtool. The system's
# package is only unpacked, since installing it would start a Prometheus server.
set -eu
cd "$(dirname "$0")/.."
. scripts/common.sh

bin=$PWD/.tools/promtool/bin
if have promtool || [ -x "$bin/promtool" ]; then exit 0; fi
say "Unpacking the system's promtool into .tools/"
unpacked=$(mktemp -d)
trap 'rm -rf "$unpacked"' EXIT
# Before Debian 13 it is part of the server's package.
if unpack_debs "$unpacked" promtool 2>/dev/null || unpack_debs "$unpacked" prometheus; then
    mkdir -p "$bin"
    mv "$unpacked/usr/bin/promtool" "$bin/"
else
    say "promtool could not be installed, so the test of the alerts is skipped."
fi
