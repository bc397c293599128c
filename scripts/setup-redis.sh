#!/bin/sh
# Makes sure that redis-server 7.0 or newer is on PATH or in .venv/bin. No service is started or
# enabled, and the sources that need no root come first.
set -eu
cd "$(dirname "$0")/.."
. scripts/common.sh

bin=$PWD/.venv/bin
PATH=$bin:$PATH

is_recent() {
    major=$("$1" --version 2>/dev/null | sed -n 's/.* v=\([0-9][0-9]*\)\..*/\1/p')
    [ "${major:-0}" -ge 7 ]
}

# adopt SERVER: offers it, and the client beside it, in .venv/bin.
adopt() {
    is_recent "$1" || return 1
    mkdir -p "$bin"
    ln -sf "$1" "$bin/redis-server"
    for client in "${1%/*}/redis-cli" "${1%/*}/valkey-cli"; do
        if [ -x "$client" ]; then
            ln -sf "$client" "$bin/redis-cli"
            break
        fi
    done
}

# Debian's redis-server package is a service and a link. The program is in redis-tools, and it
# acts as a server unless it is called redis-check-*.
from_apt() {
    have apt-get || return 1
    say "Unpacking the system's Redis package into .tools/"
    root=$PWD/.tools/redis-deb
    rm -rf "$root"
    unpack_debs "$root" redis-tools || return 1
    ln -sf redis-check-rdb "$root/usr/bin/redis-server"
    mkdir -p "$root/launch"
    for name in redis-server redis-cli; do
        sed "s/@NAME@/$name/" >"$root/launch/$name" <<'LAUNCHER'
#!/bin/sh
root=$(dirname "$(readlink -f "$0")")/..
for folder in "$root"/lib/*-linux-* "$root"/usr/lib/*-linux-*; do
    [ ! -d "$folder" ] || export LD_LIBRARY_PATH="$folder${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
done
exec "$root/usr/bin/@NAME@" "$@"
LAUNCHER
        chmod +x "$root/launch/$name"
    done
    adopt "$root/launch/redis-server"
}

from_conda_forge() {
    for tool in micromamba mamba conda; do
        have "$tool" || continue
        say "Installing conda-forge's redis-server into .tools/ with $tool"
        rm -rf .tools/redis-conda
        "$tool" create --yes --quiet --prefix "$PWD/.tools/redis-conda" \
            --override-channels --channel conda-forge 'redis-server>=7' >&2 &&
            adopt "$PWD/.tools/redis-conda/bin/redis-server" && return
    done
    return 1
}

from_brew() {
    have brew || return 1
    say "Running: brew install redis"
    brew install redis >&2 && adopt "$(brew --prefix redis)/bin/redis-server"
}

as_root() {
    if [ "$(id -u)" != 0 ]; then
        have sudo || return 1
        # Without a terminal nobody can type a password.
        [ -t 0 ] || sudo -n true 2>/dev/null || return 1
        set -- sudo "$@"
    fi
    say "Running: $*"
    "$@" >&2
}

# These package managers neither start nor enable what they install.
from_system() {
    if have dnf; then
        as_root dnf install -y valkey || as_root dnf install -y redis
    elif have apk; then
        as_root apk add redis
    elif have pacman; then
        as_root pacman -S --needed --noconfirm valkey
    elif have zypper; then
        as_root zypper --non-interactive install redis
    else
        return 1
    fi && already_here
}

already_here() {
    for server in "$PWD/.tools/redis-deb/launch/redis-server" \
        "$PWD/.tools/redis-conda/bin/redis-server" /usr/bin/redis-server /usr/sbin/redis-server \
        "$(command -v valkey-server)"; do
        adopt "$server" && return
    done
    return 1
}

is_recent redis-server && exit 0
if have redis-server; then
    say "$(command -v redis-server) is older than 7.0, or does not run."
fi
already_here || from_apt || from_conda_forge || from_brew || from_system ||
    die "redis-server 7.0 or newer is needed, and could not be installed. Put it on PATH with one" \
        "of these, then try again:" \
        "  Debian 12+, Ubuntu 24.04+:  sudo apt-get install redis-server" \
        "  Fedora, RHEL 10:            sudo dnf install valkey" \
        "  Alpine:                     sudo apk add redis" \
        "  Arch:                       sudo pacman -S valkey" \
        "  openSUSE:                   sudo zypper install redis" \
        "  macOS:                      brew install redis" \
        "  anywhere, without root:     conda install -c conda-forge redis-server"
