# shellcheck shell=bash
# Shared by the peers' scripts, which set PEER and VERSION, and define fetch, launch N, ready N and drain N.
# shellcheck source=scripts/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/../common.sh"

PREFIX=$CACHE/$PEER-$VERSION
RUN=${PEERS_DIR:-${TMPDIR:-/tmp}/keelmq-peers}/$PEER
NODES=(0 1 2)

install() {
    need_packages curl
    [[ ! -e $PREFIX/complete ]] || return 0
    say "installing $PEER $VERSION in $PREFIX"
    mkdir -p "$CACHE"
    rm -rf "$PREFIX"
    fetch
    touch "$PREFIX/complete"
}

# Runs a command every 20 ms until it succeeds, for five minutes at most.
await() {
    local deadline=$((SECONDS + 300))
    until "$@"; do
        ((SECONDS < deadline)) || { say "$PEER timed out on: $*"; return 1; }
        sleep 0.02
    done
}

# A pid file holds the id and the start time, so that a reused id is never signalled.
identity() { awk '$3 != "Z" || $20 > 1 { print $1, $22 }' "/proc/$1/stat" 2>/dev/null; }
pid() { cut -d' ' -f1 "$RUN/$1.pid"; }
alive() { [[ -s $RUN/$1.pid && $(identity "$(pid "$1")") == "$(<"$RUN/$1.pid")" ]]; }
gone() { ! alive "$1"; }

# spawn NAME COMMAND...
spawn() {
    "${@:2}" </dev/null >>"$RUN/$1.log" 2>&1 &
    identity $! >"$RUN/$1.pid"
}

# signal NAME SIGNAL: waits for the exit, unless it only pauses or resumes.
signal() {
    alive "$1" || return 0
    kill "-$2" "$(pid "$1")" || gone "$1"
    [[ $2 == STOP || $2 == CONT ]] || await gone "$1"
}

# Ends the script if the node has died, so that nobody waits for it.
started() {
    alive "$1" || { say "$PEER node $1 did not start:"; tail -n 20 "$RUN/$1.log" >&2; exit 1; }
    ready "$1"
}

# Resumes or starts the nodes that are not running, on the data they have.
start() {
    local node
    for node in "${NODES[@]}"; do
        mkdir -p "$RUN/$node"
        if alive "$node"; then signal "$node" CONT; else launch "$node"; fi
    done
}

# Like start, but waits until they serve, and leaves nothing behind if they do not.
up() {
    local node
    install
    trap down EXIT
    trap 'exit 1' INT TERM HUP
    start
    for node in "${NODES[@]}"; do await started "$node"; done
    trap - EXIT
}

# Kills the nodes and deletes their data.
down() {
    local file
    for file in "$RUN"/*.pid; do signal "$(basename "$file" .pid)" KILL; done
    rm -rf "$RUN"
}

main() {
    case ${1:-} in
    install | start | up | down | pid | signal | drain) "$@" ;;
    *) say "usage: $0 install | start | up | down | pid NODE | signal NODE SIGNAL | drain NODE"; exit 2 ;;
    esac
}
