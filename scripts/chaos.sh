#!/usr/bin/env bash
# The chaos suite (docs/chaos.md).
#   scripts/chaos.sh            the long run
#   scripts/chaos.sh --short    the run in `make test`: debug builds, no root
#   scripts/chaos.sh ARGUMENTS  one run of keelmq-chaos, such as --scenario F7 or --seed 7 --faults 100
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/common.sh
scripts/setup.sh

if [[ ${1:-} == --short ]]; then
    profile=dev directory=debug
else
    profile=release directory=release
    ((EUID != 0)) || need_packages iproute2 nftables util-linux mount
fi
built=${CARGO_TARGET_DIR:-target}/$directory
with_faults=$built/keelmq-with-faults

# Cargo gives both builds one name. Moving this one away at once keeps it from passing for a release.
cargo build --locked --profile $profile --package keelmq --features faults
# After an earlier run the two are links to one file, which mv refuses.
rm -f "$with_faults"
mv "$built/keelmq" "$with_faults"
cargo build --locked --profile $profile --package keelmq
cargo build --locked --profile $profile --package keelmq-chaos --examples

chaos() { "$built/examples/keelmq-chaos" --output "${CARGO_TARGET_DIR:-target}/chaos" "$@"; }

if (($#)); then
    chaos --program "$with_faults" "$@"
    exit
fi

status=0
say "1,000 random faults"
chaos --program "$with_faults" --faults 1000 --jobs 2 || status=1
say "100 random faults against the release binary"
chaos --program "$built/keelmq" --faults 100 || status=1
say "200 random faults in a cluster"
chaos --program "$with_faults" --cluster-faults 200 || status=1
# One at a time, because several judge speed or count elections.
say "the scenarios and the mutants"
chaos --program "$with_faults" --scenario all --mutants || status=1
exit $status
