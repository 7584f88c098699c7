#!/bin/bash
# Writes a one-layer container image that ctr, docker and podman can load, with no daemon or
# registry. The same files give the same bytes.
#
#   pack.sh OUTPUT TAG CONFIG PROGRAM...
#
# CONFIG is the image's run-time configuration, in JSON. Each PROGRAM goes into /usr/bin with the
# libraries that it links. ROOTFS names a directory of further files. For another ARCHITECTURE,
# SYSROOT holds its libraries.
set -euo pipefail

output=$1 tag=$2 config=$3
shift 3
architecture=${ARCHITECTURE:-$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')}

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
umask 022

add_program() {
    local libraries library
    libraries=$("$(dirname "$0")/libraries.sh" "$1")
    install -D -t "$stage/root/usr/bin" "$1"
    for library in $libraries; do
        install -D "${SYSROOT:-}$library" "$stage/root$library"
    done
}

archive() {
    tar --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner -c "$@"
}

mkdir "$stage/root"
[[ -z ${ROOTFS:-} ]] || cp -a "$ROOTFS/." "$stage/root"
for program; do
    add_program "$program"
done

archive -C "$stage/root" -f "$stage/layer.tar" .
digest=$(sha256sum <"$stage/layer.tar")
jq -n --arg architecture "$architecture" --argjson config "$config" --arg layer "${digest%% *}" \
    '{$architecture, os: "linux", config: ({Env: ["PATH=/usr/bin:/bin"]} + $config),
      rootfs: {type: "layers", diff_ids: ["sha256:" + $layer]}}' >"$stage/config.json"
jq -n --arg tag "$tag" '[{Config: "config.json", RepoTags: [$tag], Layers: ["layer.tar"]}]' \
    >"$stage/manifest.json"
archive -C "$stage" -f "$output" manifest.json config.json layer.tar
