# shellcheck shell=bash
# How a step reports. It keeps its files in $OUT.
SKIPPED=77

# Adds to the step's line in the summary.
note() { printf '%s; ' "$*" >>"$OUT/notes"; }
skip() { note "$@"; exit $SKIPPED; }
equal() { [[ $2 == "$3" ]] || die "$1 is \"$2\", not \"$3\""; }

# judge NAME...: the verdicts in the logs of `keelmq drill --json`, which has accounted for every message.
judge() {
    local name
    for name; do
        grep '^{' "$OUT/$name.log" >"$OUT/$name.json" || die "the workload $name gave no report: $(tail -5 "$OUT/$name.log")"
        note "$name: $(jq -r '"\(.messages.received) messages, stall \(.longest_gap_ms | round) ms"' "$OUT/$name.json")"
    done
    for name; do
        jq -e '.passed' "$OUT/$name.json" >/dev/null || die "the workload $name failed: $(jq -c .failures "$OUT/$name.json")"
    done
}
