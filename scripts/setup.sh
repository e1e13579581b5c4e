#!/usr/bin/env bash
# Installs what a build needs. RocksDB is obtained once per machine, and .cargo/config.toml points cargo at it.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/common.sh

# The version that the rocksdb crate in Cargo.toml bundles.
VERSION=11.8.1
PREBUILT=$CACHE/rocksdb-$VERSION
COMPILED=$CACHE/rocksdb-$VERSION-compiled

fetch() {
    say "fetching a prebuilt RocksDB $VERSION"
    rm -rf "$PREBUILT"
    conda_install "$PREBUILT" "rocksdb=$VERSION" && touch "$PREBUILT/complete"
}

compile() {
    say "no prebuilt RocksDB (that needs micromamba, mamba or conda): compiling it once, about 20 minutes on two cores"
    rm -f .cargo/config.toml
    cargo build --locked --release --package rocksdb --target-dir "$COMPILED/build"
    cp "$COMPILED"/build/release/build/librocksdb-sys/*/out/librocksdb.a "$COMPILED/"
    touch "$COMPILED/complete"
}

configuration() {
    echo "# Written by scripts/setup.sh."
    if [[ -e $PREBUILT/complete ]]; then
        printf '[env]\nROCKSDB_LIB_DIR = "%s"\nROCKSDB_STATIC = "1"\n' "$PREBUILT/lib"
        # Linked statically, the unused parts are left out, and take no memory. This build needs its compressors.
        printf '[build]\nrustflags = ["-C", "link-args=-Wl,-rpath,%s -L%s %s"]\n' "$PREBUILT/lib" "$PREBUILT/lib" \
            "-l:libz.so.1 -llz4 -lsnappy -lzstd"
    else
        printf '[env]\nROCKSDB_LIB_DIR = "%s"\nROCKSDB_STATIC = "1"\n' "$COMPILED"
    fi
}

need_packages build-essential libclang-dev
mkdir -p "$CACHE" .cargo
[[ -e $PREBUILT/complete || -e $COMPILED/complete ]] || fetch || compile
configuration >.cargo/config.toml
