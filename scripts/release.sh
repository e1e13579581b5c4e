#!/usr/bin/env bash
# Packs a built keelmq into an archive that needs only glibc.
#   scripts/release.sh [BINARY]   writes target/dist/keelmq-VERSION-linux-ARCH.tar.gz, and leaves it unpacked in target/dist/keelmq
set -euo pipefail
binary=${1:+$(realpath "$1")}
cd "$(dirname "$0")/.."
. scripts/common.sh
need_packages binutils jq patchelf

target=${CARGO_TARGET_DIR:-target}
binary=${binary:-$target/release/keelmq}
version=$("$binary" --version | cut -d' ' -f2)
name=keelmq-$version-linux-$(uname -m)
tree=$target/dist/keelmq

# The C library has to match the machine's loader, so it is the one thing that stays out.
copy_libraries() {
    local library path found
    found=$(ldd "$binary")
    while read -r library _ path _; do
        [[ $library =~ ^(libc|libm|libdl|libpthread|librt|libutil)\.so|ld-linux|linux-vdso ]] && continue
        [[ -f $path ]] || die "cannot find $library, which $binary needs"
        install -D -m 755 "$path" "$tree/lib/keelmq/$library"
        strip --strip-unneeded "$tree/lib/keelmq/$library"
        # shellcheck disable=SC2016 # The loader expands it.
        patchelf --force-rpath --set-rpath '$ORIGIN' "$tree/lib/keelmq/$library"
        [[ -d ${path%/*}/../conda-meta ]] || copy_system_licence "$path"
    done <<<"$found"
}

copy_system_licence() {
    local package
    package=$(dpkg-query --search "*/$(basename "$(realpath "$1")")" | cut -d: -f1 | head -1) ||
        die "cannot tell which package has the licence of $1"
    install -D -m 644 "/usr/share/doc/$package/copyright" "$tree/licences/$package/copyright"
}

# Of RocksDB and all that came with it, whether it is linked statically or not.
copy_conda_licences() {
    local prefix record package licence unpacked
    prefix=$(sed -n 's|^ROCKSDB_LIB_DIR = "\(.*\)/lib"$|\1|p' .cargo/config.toml)
    [[ -d $prefix/conda-meta ]] || return 0
    for record in "$prefix"/conda-meta/*.json; do
        IFS=$'\t' read -r package licence unpacked < <(
            jq -r '["\(.name)-\(.version)", .license, .extracted_package_dir] | @tsv' "$record")
        printf '%s\t%s\n' "$package" "$licence" >>"$tree/licences/INDEX"
        if [[ $licence == *GCC-exception* ]]; then
            mkdir -p "$tree/licences/gcc"
            cp "$prefix"/share/licenses/*/RUNTIME.LIBRARY.EXCEPTION -t "$tree/licences/gcc" --no-clobber
            cp /usr/share/common-licenses/GPL-3 "$tree/licences/gcc/"
        else
            cp -r "$unpacked/info/licenses" "$tree/licences/$package" ||
                die "conda's cache no longer has the licence of $package; delete $prefix and run scripts/setup.sh"
        fi
    done
}

copy_rust_licence() {
    local name documents
    name=rust-std-$(rustc --version | cut -d' ' -f2) documents=$(rustc --print sysroot)/share/doc/rust
    printf '%s\t%s\n' "$name" "MIT OR Apache-2.0" >>"$tree/licences/INDEX"
    mkdir "$tree/licences/$name"
    cp "$documents"/{COPYRIGHT-library.html,licenses/{MIT,Apache-2.0,Unicode-3.0}.txt} "$tree/licences/$name/" ||
        die "this Rust toolchain lacks its standard library's licences; use one from rustup"
}

copy_crate_licences() {
    local linked crate licence manifest origin file
    linked=$(cargo tree --locked --package keelmq --edges normal --prefix none)
    cargo metadata --locked --format-version 1 --filter-platform "$(rustc --print host-tuple)" |
        jq -r --arg linked $'\n'"$linked" '.packages[] | select(.source) | . as $it
            | select($linked | contains("\n\($it.name) v\($it.version)"))
            | ["\(.name)-\(.version)", .license // "see its files", .manifest_path,
                ([.authors[], .repository // empty] | join(", "))] | @tsv' |
        while IFS=$'\t' read -r crate licence manifest origin; do
            printf '%s\t%s\n' "$crate" "$licence" >>"$tree/licences/INDEX"
            find "${manifest%/*}" -maxdepth 4 -type f -iregex '.*/\(licen[cs]e\|copying\|notice\)[^/]*' -printf '%P\n' |
                while read -r file; do install -D -m 644 "${manifest%/*}/$file" "$tree/licences/$crate/$file"; done
            # Some crates are published without their repository's licence file.
            [[ -d $tree/licences/$crate ]] || install -D -m 644 /dev/stdin "$tree/licences/$crate/NOTICE" \
                <<<"$crate ($origin) is under $licence. The texts are in ../rust-std-*."
        done
    if [[ $linked == *libsqlite3-sys* ]]; then printf 'sqlite\tpublic domain\n' >>"$tree/licences/INDEX"; fi
}

rm -rf "$tree"
mkdir -p "$tree"/{bin,ibm-names,lib/keelmq,licences}
install -m 755 "$binary" "$tree/bin/keelmq"
# Function names stay, for backtraces and profiles.
strip --strip-debug "$tree/bin/keelmq"
# shellcheck disable=SC2016 # The loader expands it.
patchelf --force-rpath --set-rpath '$ORIGIN/../lib/keelmq' "$tree/bin/keelmq"
# Apart from bin, so that they hide IBM's own programs only from those who ask for that.
for link in runmqsc dspmq setmqaut dspmqaut dmpmqcfg; do ln -s ../bin/keelmq "$tree/ibm-names/$link"; done
copy_libraries
copy_rust_licence
copy_conda_licences
copy_crate_licences
cp -r LICENSE NOTICE README.md deploy docs proto "$tree/"
rm -r "$tree/deploy/test"
chmod -R a+rX,go-w "$tree"

tar -C "$tree" --owner=0 --group=0 --sort=name --transform "s|^\.|$name|S" -czf "$target/dist/$name.tar.gz" .
(cd "$target/dist" && sha256sum "$name.tar.gz" >"$name.tar.gz.sha256")
glibc=$(find "$tree/bin" "$tree/lib" -type f -exec objdump -T {} + | grep -o 'GLIBC_[0-9.]*' | sort -uV | tail -1)
say "the archive needs glibc ${glibc#GLIBC_} or later"
echo "$target/dist/$name.tar.gz"
