#!/bin/sh
# Usage: setup-venv.sh bare|runtime|dev
# Makes .venv and installs the project in it with pinned dependencies (bare: only pip).
# Does nothing if that was done and the pins have not changed.
set -eu
cd "$(dirname "$0")/.."
. scripts/common.sh

export PIP_DISABLE_PIP_VERSION_CHECK=1
python=.venv/bin/python
ca_bundle=$PWD/.tools/pip/ca-bundle.pem

is_recent() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' >/dev/null 2>&1; }

find_python() {
    if [ -n "${PYTHON:-}" ]; then
        is_recent "$PYTHON" || die "PYTHON=$PYTHON is not Python 3.11 or newer."
        echo "$PYTHON"
        return
    fi
    for name in python3 python3.13 python3.12 python3.11 python3.14 python; do
        if is_recent "$name"; then
            echo "$name"
            return
        fi
    done
    die "Python 3.11 or newer is needed. Install it, or name it: make PYTHON=/path/to/python ..."
}

# Debian and Ubuntu leave ensurepip out of python3, so a new environment has no pip there.
borrow_pip() {
    say "This Python comes without pip: unpacking the system's package into .tools/"
    rm -rf .tools/pip
    unpack_debs .tools/pip python3-pip-whl || return 1
    # That pip trusts only the system's certificates, which a minimal system lacks.
    if [ -d .tools/pip/usr/share/ca-certificates ]; then
        cat .tools/pip/usr/share/ca-certificates/mozilla/*.crt >"$ca_bundle"
    fi
    set -- .tools/pip/usr/share/python-wheels/pip-*.whl
    "$python" "$1/pip" install --quiet --no-index "$1"
}

create() {
    base=$(find_python)
    say "Creating .venv with $("$base" --version)"
    "$base" -m venv --clear --without-pip .venv ||
        die "$base cannot create a virtual environment. Install its venv module."
}

add_pip() {
    if ! "$python" -m ensurepip --default-pip >/dev/null 2>&1 && ! borrow_pip; then
        version=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
        die "Could not get pip for Python $version. Install its ensurepip module, then try again." \
            "  Debian, Ubuntu:  sudo apt-get install python$version-venv"
    fi
}

case ${1:-} in
bare) pins= ;;
runtime) pins=requirements.txt ;;
dev) pins=requirements-dev.txt ;;
*) die "usage: $0 bare|runtime|dev" ;;
esac

# An environment holds absolute paths, so one that was moved or copied here is of no use.
if [ -f .venv/.location ] && [ "$(cat .venv/.location)" != "$(pwd -P)" ]; then
    rm -rf .venv
fi
is_recent "$python" || create
"$python" -c 'import pip' 2>/dev/null || add_pip
pwd -P >.venv/.location
[ -n "$pins" ] || exit 0

wanted=$(cat pyproject.toml requirements.txt requirements-dev.txt | cksum)
[ "$(cat ".venv/.installed-$1" 2>/dev/null)" != "$wanted" ] || exit 0

if [ -f "$ca_bundle" ] && [ ! -f /etc/ssl/certs/ca-certificates.crt ]; then
    export PIP_CERT="${PIP_CERT:-$ca_bundle}"
fi
say "Installing $pins into .venv"
rm -f .venv/.installed-*
"$python" -m pip install --quiet --requirement "$pins" --editable . ||
    die "Could not install $pins: pip's reason is above."
# The development pins include the runtime's.
echo "$wanted" | tee .venv/.installed-runtime >".venv/.installed-$1"
