# What the lab's scripts share.
# shellcheck disable=SC2034

ROOT=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
LAB_STATE=$(realpath -m "${LAB_STATE:-$ROOT/build/lab}")
NODE=lab-node
NODE_IP=10.200.0.1
API_SERVICE_IP=10.96.0.1
CLUSTER_PROGRAMS=(kube-apiserver kube-controller-manager kube-scheduler kubelet kubectl)

die() {
    echo "lab: $*" >&2
    exit 1
}

# retry SECONDS COMMAND...
retry() {
    local deadline=$((SECONDS + $1 * ${LAB_SLOWNESS:-1})) output
    shift
    until output=$("$@" 2>&1); do
        ((SECONDS < deadline)) || die "timed out waiting for: $*"$'\n'"$output"
        sleep "${RETRY_PAUSE:-0.25}"
    done
}
