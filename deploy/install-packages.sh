#!/bin/bash
# Installs those packages of packages.txt that are missing, and starts none of their services.
#
#   install-packages.sh PURPOSE...
set -euo pipefail

PATH=$PATH:/usr/sbin:/sbin
readonly POLICY=/usr/sbin/policy-rc.d
readonly -A SERVICE_OF=([containerd]=containerd [etcd-server]=etcd [prometheus]=prometheus)

is_installed() {
    [[ $(dpkg-query --show --showformat '${db:Status-Status}\n' "$1" 2>/dev/null) == installed* ]]
}

list_missing() {
    local purpose package program
    while read -r purpose package program; do
        [[ -n $purpose && " $* " == *" $purpose "* ]] || continue
        command -v "$program" >/dev/null || is_installed "$package" || echo "$package"
    done <"$(dirname "$0")/packages.txt" | sort -u
}

# Debian starts a daemon as it installs it, unless this file forbids that.
forbid_service_starts() {
    [[ ! -e $POLICY ]] || return 0
    trap 'rm -f "$POLICY"' EXIT
    printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$POLICY"
}

disable_services_of() {
    local package service
    command -v systemctl >/dev/null || return 0
    for package; do
        service=${SERVICE_OF[$package]:-}
        [[ -n $service ]] || continue
        systemctl --quiet disable "$service"
        [[ ! -d /run/systemd/system ]] || systemctl stop "$service"
    done
}

for purpose; do
    if ! grep -q "^$purpose " "$(dirname "$0")/packages.txt"; then
        echo "No package has the purpose \"$purpose\": give build, check, lab, test, bench, soak, matrix, release or lint." >&2
        exit 2
    fi
done
if ! command -v apt-get >/dev/null; then
    echo "This system has no apt-get: install the equivalents of deploy/packages.txt yourself." >&2
    exit 0
fi
mapfile -t missing < <(list_missing "$@")
((${#missing[@]})) || exit 0
if ((EUID != 0)); then
    echo "Missing packages: ${missing[*]}. Run 'make deps' as root." >&2
    exit 1
fi

echo "Installing ${missing[*]}"
export DEBIAN_FRONTEND=noninteractive
forbid_service_starts
apt-get update -qq || echo "Going on with the package lists that are here." >&2
apt-get install -qq --no-install-recommends --no-remove -o DPkg::Lock::Timeout=300 "${missing[@]}" \
    >/dev/null
disable_services_of "${missing[@]}"
