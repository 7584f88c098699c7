#!/bin/bash
# Builds everything that a release holds into build/release/, with no daemon. One commit gives the
# same bytes wherever it lies, as long as Debian's packages are the same.
#
#   build.sh VERSION [URL]
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")/../.."

readonly VERSION=$1 URL=${2:-https://plimsoll.invalid/$1}
readonly ROOT=$PWD OUT=$PWD/build/release WORK=$PWD/build/release-work
readonly IMAGE=localhost/plimsoll:$VERSION

if [[ $(dpkg --print-architecture) != amd64 ]]; then
    echo "A release is built on Debian 12 for amd64." >&2
    exit 1
fi
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}
export SOURCE_DATE_EPOCH LC_ALL=C
unset MAKEFLAGS MAKELEVEL ROOTFS
umask 022

# archive DIRECTORY ENTRY...: to standard output.
archive() {
    tar --create --format=gnu --sort=name --mtime="@$SOURCE_DATE_EPOCH" --owner=0 --group=0 \
        --numeric-owner --mode=u=rwX,go=rX --directory "$@"
}

# make_for ARCHITECTURE ARGUMENT...: in a tree that has this one's sources and a build/ of its own.
make_for() {
    mkdir -p "$WORK/$1"
    ln -sfn -t "$WORK/$1" "$ROOT"/{Makefile,bpf,deploy,include,userspace}
    make --silent --jobs "$(nproc)" -C "$WORK/$1" CFLAGS=-O2 LDFLAGS=-s \
        CLANG='clang -fdebug-compilation-dir=.' "${@:2}"
}

# krew unpacks no links, so there are none.
pack_command() {
    local name=plimsoll-$VERSION-linux-$ARCHITECTURE libraries library loader
    libraries=$(deploy/image/libraries.sh "$1/plimsoll")
    read -r loader <<<"$libraries"
    install -D -t "$WORK/$name/lib" "$1/plimsoll"
    for library in $libraries; do
        install -t "$WORK/$name/lib" "$SYSROOT$library"
    done
    mv "$WORK/$name/lib/"{"${loader##*/}",plimsoll-loader}
    install "$1/launcher" "$WORK/$name/plimsoll"
    cp "$WORK/amd64/build/plimsoll.1" "$WORK/$name"
    archive "$WORK" "$name" | gzip -n >"$OUT/$name.tar.gz"
}

# build ARCHITECTURE SYSROOT MAKE_OPTION...: the native one first, which prints the manual.
build() {
    local -x ARCHITECTURE=$1 SYSROOT=$2
    local built=$WORK/$1/build
    echo "Building for $1"
    make_for "$1" "${@:3}" build/plimsoll build/launcher
    make_for amd64 deb PROGRAM="../$1/build/plimsoll" DEB_ARCH="$1" >/dev/null
    mv "$WORK"/amd64/build/*.deb "$OUT"
    deploy/image/pack.sh "$WORK/$1.tar" "$IMAGE" '{"Entrypoint": ["/usr/bin/plimsoll"]}' "$built/plimsoll"
    pack_command "$built"
}

rm -rf "$OUT" "$WORK"
mkdir -p "$OUT"
sysroot=$(realpath "$(tests/guest/fetch-arm64)")
build amd64 '' CC=cc
build arm64 "$sysroot" BPF_ARCH=arm64 \
    CC="clang --target=aarch64-linux-gnu --sysroot=$sysroot -fuse-ld=lld -Qunused-arguments"

digest=$(deploy/release/index.sh "$WORK/image" "$IMAGE" "$WORK"/{amd64,arm64}.tar)
archive "$WORK/image" oci-layout index.json blobs >"$OUT/plimsoll-$VERSION-image.tar"
archive deploy/helm plimsoll | gzip -n >"$OUT/plimsoll-$VERSION.tgz"
deploy/release/krew.sh "$VERSION" "$URL" "$OUT"/*-linux-*.tar.gz >"$OUT/plimsoll-krew.yaml"
(cd "$OUT" && sha256sum plimsoll* >SHA256SUMS)

ls -1 build/release/*
echo "The image's digest is $digest"
