#!/usr/bin/env bash
# Checks and tests the alert rules, and parses the dashboard's queries.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/common.sh

need_unpacked promtool prometheus
command -v jq >/dev/null || need_packages jq
cd deploy/monitoring
promtool check rules --lint-fatal alerts.yaml
promtool test rules alerts-test.yaml
sed -n 's/^ *- alert: //p' alerts.yaml | while read -r alert; do
    grep -qw "$alert" alerts-test.yaml || die "$alert has no test in alerts-test.yaml"
done
jq '{groups: [{name: "dashboard", rules: [.panels[] | .id as $id | .targets[]?
    | {record: "panel_\($id)_\(.refId)", expr: .expr | gsub("\\$__rate_interval"; "5m")}]}]}' dashboard.json |
    promtool check rules /dev/stdin
