# Shared by the scripts in this folder.

fail() {
    printf '%s\n' "$@" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

# at_least FOUND NEEDED compares two dotted versions.
at_least() {
    [ "$(printf '%s\n' "$1" "$2" | sort -V | head -n 1)" = "$2" ]
}

# Installs Debian or Ubuntu packages, saying which.
install_packages() {
    have apt-get || fail "Missing: $*. Install your distribution's packages for these, then try again."
    local as_root=()
    if [ "$(id -u)" != 0 ]; then
        have sudo || fail "Missing: $*. As root, run: apt-get install $*"
        as_root=(sudo)
    fi
    echo "Installing with apt-get: $*"
    # One unreachable source fails the update, though the others may have all that we need.
    "${as_root[@]}" apt-get update -qq || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" ||
        fail "Could not install: $*. Install them yourself, then try again."
}
