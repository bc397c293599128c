#!/bin/sh
# Regenerates the pins from pyproject.toml, for every platform and Python 3.11 onwards.
# Existing pins stay where they can. Arguments go to `uv pip compile`, for instance --upgrade.
set -eu
cd "$(dirname "$0")/.."
. scripts/common.sh

sh scripts/setup-venv.sh bare
PATH=$PWD/.venv/bin:$PATH
have uv || python -m pip install --quiet --disable-pip-version-check uv

compile() {
    uv pip compile --quiet --universal --python-version 3.11 --no-annotate \
        --custom-compile-command "make lock" pyproject.toml --extra gateway --extra notify \
        --extra otel "$@"
}

compile --output-file requirements.txt "$@"
# The build backend is pinned too, so that the tests can build the wheel without a network.
python -c 'import sys, tomllib
print(*tomllib.load(sys.stdin.buffer)["build-system"]["requires"], sep="\n")' <pyproject.toml |
    compile - --extra dev --constraint requirements.txt --output-file requirements-dev.txt "$@"
