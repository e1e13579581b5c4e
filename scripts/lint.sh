#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/common.sh

command -v shellcheck >/dev/null || need_packages shellcheck
cargo fmt --all --check
cargo clippy --locked --workspace --all-targets --all-features -- --deny warnings
find scripts -name '*.sh' -exec shellcheck --external-sources --source-path=SCRIPTDIR:. .ci/run {} +
