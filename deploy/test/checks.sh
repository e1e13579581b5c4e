# shellcheck shell=bash
# How a step reports. It keeps its files in $OUT.
SKIPPED=77

# Adds to the step's line in the summary.
note() { printf '%s; ' "$*" >>"$OUT/notes"; }
skip() { note "$@"; exit $SKIPPED; }
equal() { [[ $2 == "$3" ]] || die "$1 is \"$2\", not \"$3\""; }

# judge NAME: the verdict in the log of a `keelmq drill --json`, which has accounted for every message.
judge() {
    local report=$OUT/$1.json
    grep '^{' "$OUT/$1.log" >"$report" || die "the workload $1 gave no report: $(tail -5 "$OUT/$1.log")"
    note "$1: $(jq -r '"\(.messages.received) messages, stall \(.longest_gap_ms | round) ms"' "$report")"
    jq -e '.passed' "$report" >/dev/null || die "the workload $1 failed: $(jq -c .failures "$report")"
}
