# shellcheck shell=bash
# Helpers that the scripts share.
# shellcheck disable=SC2034 # Used by the scripts that source this one.
CACHE=${KEELMQ_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/keelmq}

say() { echo "keelmq: $*" >&2; }
die() { say "$@"; exit 1; }

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

# Installs those of the named Debian packages that are missing.
need_packages() {
    local missing=() package
    command -v dpkg-query >/dev/null || { say "not a Debian system; assuming that these are installed: $*"; return; }
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "installing ${missing[*]}"
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

# unpack_packages DIRECTORY PACKAGE...: Debian packages, without installing them, so that no service starts.
unpack_packages() {
    local package
    as_root apt-get update -qq
    mkdir -p "$1/.debs"
    (cd "$1/.debs" && apt-get download -qq -o APT::Sandbox::User=root "${@:2}")
    for package in "$1"/.debs/*.deb; do dpkg -x "$package" "$1"; done
    rm -r "$1/.debs"
}

# need_unpacked PROGRAM PACKAGE: puts a program on the PATH, from a Debian package if it is not there already.
need_unpacked() {
    command -v "$1" >/dev/null && return
    command -v dpkg >/dev/null || die "install $1"
    if [[ ! -e $CACHE/$1/complete ]]; then
        say "unpacking $2"
        unpack_packages "$CACHE/$1" "$2"
        touch "$CACHE/$1/complete"
    fi
    PATH=$PATH:$CACHE/$1/usr/bin
}

# conda_install PREFIX PACKAGE...: fails where no conda tool is installed or the packages cannot be had.
conda_install() {
    local tool
    tool=$(command -v micromamba || command -v mamba || command -v conda) || return 1
    "$tool" create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}" >/dev/null
}

# need_program PROGRAM PACKAGE: puts a program on the PATH, from conda-forge if it is not there already.
need_program() {
    command -v "$1" >/dev/null && return
    if [[ ! -x $CACHE/$1/bin/$1 ]]; then
        say "installing $2"
        rm -rf "${CACHE:?}/$1"
        conda_install "$CACHE/$1" "$2" || die "install $1, or else micromamba, mamba or conda"
    fi
    PATH=$PATH:$CACHE/$1/bin
}

# wait_for SECONDS WHAT COMMAND...: polls until the command succeeds.
wait_for() {
    local deadline=$((SECONDS + $1)) what=$2 output
    shift 2
    until output=$("$@" 2>&1); do
        ((SECONDS < deadline)) || die "timed out waiting for $what${output:+: $output}"
        sleep 0.5
    done
}

# fails_with TEXT COMMAND...: the command must fail, and say that.
fails_with() {
    local output
    if output=$("${@:2}" 2>&1); then die "this should have failed: ${*:2}"; fi
    [[ $output == *"$1"* ]] || die "${*:2} failed without saying \"$1\": $output"
}
