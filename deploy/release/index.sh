#!/bin/bash
# Lays out images that pack.sh wrote as one OCI image, with an index, and prints its digest.
#
#   index.sh DIRECTORY NAME:TAG IMAGE...
set -euo pipefail
shopt -s inherit_errexit

layout=$1 name=$2
shift 2
readonly OCI=application/vnd.oci.image

# store MEDIA_TYPE: keeps standard input as a blob, and prints its descriptor.
store() {
    local blob hash
    blob=$(mktemp --tmpdir="$layout")
    cat >"$blob"
    hash=$(sha256sum <"$blob" | cut -d ' ' -f 1)
    jq -nc --arg mediaType "$OCI.$1" --arg digest "sha256:$hash" --argjson size "$(stat -c %s "$blob")" \
        '{$mediaType, $digest, $size}'
    install -D -m 644 "$blob" "$layout/blobs/sha256/$hash"
    rm "$blob"
}

store_image() {
    local config layer platform
    platform=$(tar -xOf "$1" config.json | jq '{architecture, os}')
    config=$(tar -xOf "$1" config.json | store config.v1+json)
    layer=$(tar -xOf "$1" layer.tar | gzip -n | store layer.v1.tar+gzip)
    jq -nc --arg mediaType "$OCI.manifest.v1+json" --argjson config "$config" --argjson layer "$layer" \
        '{schemaVersion: 2, $mediaType, $config, layers: [$layer]}' |
        store manifest.v1+json | jq --argjson platform "$platform" '. + {$platform}'
}

# Takes descriptors on standard input.
as_index() {
    jq -sc --arg mediaType "$OCI.index.v1+json" '{schemaVersion: 2, $mediaType, manifests: .}'
}

mkdir "$layout"
echo '{"imageLayoutVersion": "1.0.0"}' >"$layout/oci-layout"
index=$(for image; do store_image "$image"; done | as_index | store index.v1+json)
jq --arg name "$name" --arg tag "${name##*:}" \
    '.annotations = {"io.containerd.image.name": $name, "org.opencontainers.image.ref.name": $tag}' <<<"$index" |
    as_index >"$layout/index.json"
jq -r .digest <<<"$index"
