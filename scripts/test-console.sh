#!/usr/bin/env bash
# Drives the web console in headless Chromium. Arguments go to pytest. KEELMQ_BINARY names a keelmq that is built.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/common.sh

command -v chromium >/dev/null || command -v chromium-browser >/dev/null || need_packages chromium
python3 -c 'import ensurepip' 2>/dev/null || need_packages python3 python3-venv
tools=$CACHE/console
if ! cmp --silent tests/console/requirements.txt "$tools/requirements.txt"; then
    say "installing playwright, pytest and ruff"
    python3 -m venv --clear "$tools"
    "$tools/bin/pip" install --quiet --disable-pip-version-check --requirement tests/console/requirements.txt
    cp tests/console/requirements.txt "$tools"
fi
need_program biome biome
(cd crates/keelmq-server/console && biome ci --error-on-warnings --colors=off)
"$tools/bin/ruff" check --quiet --no-cache tests/console
"$tools/bin/ruff" format --quiet --no-cache --diff tests/console

# Built as `make test` builds it, so that nothing is compiled twice.
[[ -n ${KEELMQ_BINARY:-} ]] || cargo test --locked --workspace --test end_to_end --no-run
PYTHONDONTWRITEBYTECODE=1 "$tools/bin/pytest" --quiet -p no:cacheprovider --tb=short tests/console "$@"
