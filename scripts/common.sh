# shellcheck shell=sh
# Sourced by the scripts beside it, which run from the top of the checkout.

say() { printf '%s\n' "$@" >&2; }

die() {
    say "$@"
    exit 1
}

have() { command -v "$1" >/dev/null 2>&1; }

# unpack_debs FOLDER PACKAGE...
# Unpacks Debian or Ubuntu packages, with the dependencies that the system lacks, into FOLDER.
# apt checks their signatures as usual, but works on lists and a cache of its own: this needs no
# root, runs no package's scripts and changes nothing outside FOLDER.
unpack_debs() (
    have apt-get && have dpkg-deb || exit 1
    folder=$1
    shift
    work=$(mktemp -d) || exit 1
    trap 'rm -rf "$work"' EXIT
    trap 'exit 130' INT TERM
    chmod 755 "$work" # As root, apt downloads under another user.
    mkdir -p "$work/lists/partial" "$work/cache/archives/partial" "$folder"

    # The system's settings, such as proxies, apply. Its hooks do not: they act on its own cache.
    printf '#clear %s;\n' APT::Update::Pre-Invoke APT::Update::Post-Invoke \
        APT::Update::Post-Invoke-Success >"$work/apt.conf"
    private_apt() {
        apt-get -qq -c "$work/apt.conf" -o Debug::NoLocking=true -o Acquire::Languages=none \
            -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work/cache" \
            -o Dir::State::extended_states="$work/states" -o Dir::Log="$work" "$@" \
            >>"$work/log" 2>&1
    }
    # One broken source fails the update, although the others may have what is needed.
    private_apt update || true
    if ! private_apt install --yes --download-only --reinstall --no-install-recommends "$@"; then
        tail -n 5 "$work/log" >&2
        exit 1
    fi
    for deb in "$work"/cache/archives/*.deb; do
        dpkg-deb --extract "$deb" "$folder" || exit 1
    done
)
