# shellcheck shell=bash
# Helpers for the scripts that install things.
# shellcheck disable=SC2034 # Used by the scripts that source this one.
CACHE=${KEELMQ_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/keelmq}

say() { echo "keelmq: $*" >&2; }

# Installs those of the named Debian packages that are missing.
need_packages() {
    local missing=() package as_root=()
    command -v dpkg-query >/dev/null || { say "not a Debian system; assuming that these are installed: $*"; return; }
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "installing ${missing[*]}"
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

# conda_install PREFIX PACKAGE...: fails where no conda tool is installed or the packages cannot be had.
conda_install() {
    local tool
    tool=$(command -v micromamba || command -v mamba || command -v conda) || return 1
    "$tool" create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}" >/dev/null
}
