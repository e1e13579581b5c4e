#!/usr/bin/env bash
# Tests the release archive on real containers and pods (docs/kubernetes.md, "Testing").
#   run.sh [STEP...]   all steps, or those named
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")/../.."
. scripts/common.sh
. deploy/test/checks.sh
. deploy/test/containers.sh
. deploy/test/systemd.sh
. deploy/test/kubernetes.sh
. deploy/test/faults.sh
. deploy/test/lifecycle.sh
. deploy/test/companions.sh

CONTAINER_STEPS=(archive systemd compose)
KUBERNETES_STEPS=(install delete-active rolling-restart upgrade evict kill-active freeze-active cut-off lose-names
    silent-dns delete-volume scale mqsc members reinstall backup certificates delete-all-volumes liveness
    own-certificates application cluster companions monitoring)
DIST=$(realpath "${CARGO_TARGET_DIR:-target}")/dist
RESULTS=${DIST%/*}/test-deploy

# run_step STEP WHAT_TO_DO_IF_IT_FAILS
run_step() {
    local began=$SECONDS status verdict
    OUT=$RESULTS/$1
    rm -rf "$OUT" && mkdir -p "$OUT" && touch "$OUT/notes"
    # Not in a condition, where bash would ignore the failures inside it.
    set +e
    (set -eE; trap 'say "${BASH_SOURCE[0]}:$LINENO failed"' ERR; "step_${1//-/_}") </dev/null >"$OUT/log" 2>&1
    status=$?
    set -e
    case $status in
        0) verdict=passed ;;
        "$SKIPPED") verdict=skipped ;;
        *) verdict=FAILED failed=1; tail -5 "$OUT/log" >&2; "$2" ;;
    esac
    printf '%-19s %-7s %4d s  %s\n' "$1" $verdict $((SECONDS - began)) "$(sed 's/; $//' "$OUT/notes")" | tee -a "$RESULTS/summary"
}

for step; do
    [[ " ${CONTAINER_STEPS[*]} ${KUBERNETES_STEPS[*]} " == *" $step "* ]] ||
        die "there is no step $step; there are: ${CONTAINER_STEPS[*]} ${KUBERNETES_STEPS[*]}"
done
(($#)) || set -- "${CONTAINER_STEPS[@]}" "${KUBERNETES_STEPS[@]}"
[[ -d $DIST/keelmq ]] || die "run make release first"
need_packages jq openssl
mkdir -p "$RESULTS" && : >"$RESULTS/summary"
failed=0
for step; do
    if [[ " ${CONTAINER_STEPS[*]} " == *" $step "* ]]; then
        need_image
        run_step "$step" true
    else
        need_kubernetes
        run_step "$step" clear_up_failure
    fi
done
say "logs and reports are in $RESULTS"
exit $failed
