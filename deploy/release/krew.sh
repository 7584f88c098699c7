#!/bin/bash
# Prints the krew manifest for archives that will be published under URL.
#
#   krew.sh VERSION URL ARCHIVE...
set -euo pipefail

version=$1 url=${2%/}
shift 2

cat <<YAML
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: plimsoll
spec:
  version: v$version
  shortDescription: Show what is filling the nodes' disks
  description: |
    Shows each pod's use of ephemeral storage, why a pod was evicted, and the
    nodes whose disks have room for a pod. The cluster must run Plimsoll.
  caveats: |
    For completion, give the plugin a second name:
      ln -s kubectl-plimsoll "\${KREW_ROOT:-\$HOME/.krew}/bin/kubectl_complete-plimsoll"
  platforms:
YAML
for archive; do
    name=$(basename "$archive" .tar.gz)
    cat <<YAML
    - selector:
        matchLabels: {os: linux, arch: ${name##*-}}
      uri: $url/$name.tar.gz
      sha256: $(sha256sum <"$archive" | cut -d ' ' -f 1)
      bin: $name/plimsoll
YAML
done
