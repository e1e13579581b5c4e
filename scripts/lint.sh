#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/common.sh

command -v shellcheck >/dev/null || need_packages shellcheck
need_program cargo-deny cargo-deny
cargo fmt --all --check
# This takes in cargo's own warnings, such as an unused dependency.
CARGO_BUILD_WARNINGS=deny cargo clippy --locked --workspace --all-targets --all-features
cargo-deny --locked check licenses sources
find scripts deploy -name '*.sh' -exec shellcheck --external-sources --source-path=SCRIPTDIR:. .ci/run {} +
scripts/lint-chart.sh
scripts/lint-monitoring.sh
