# Test cases on a real cluster. A test file sources this and calls use_lab before anything else.
# Each case gets a namespace of its own, $NAMESPACE, which is the default of its $KUBECONFIG.
# shellcheck disable=SC2034,SC2120

# shellcheck source=tests/lib/test.sh
. "$(dirname "${BASH_SOURCE[0]}")/test.sh"

readonly NODE=lab-node GUEST=guest-node
readonly TEST_IMAGE=localhost/plimsoll-test:lab
# The same, with `VOLUME /volume`.
readonly VOLUME_IMAGE=localhost/plimsoll-test:volume

lab() {
    "$ROOT/tests/lab/lab" "$@"
}

# use_lab [OPTION...]: starts this file again on a lab's node. That is the lab left running by
# `tests/lab/lab up` if it has the same options, and otherwise one that lasts as long as the file.
use_lab() {
    local options path
    [[ -z ${INSIDE_LAB:-} ]] || return 0
    ((EUID == 0)) || skip_file "a cluster needs root"
    path=$(tests/lab/kubernetes-path) || skip_file "no Kubernetes binaries"
    PATH=$path
    if [[ -z ${FRESH_LAB:-} ]] && options=$(lab status) && [[ $options == "$*" ]]; then
        make --silent test-images
        lab load build/test-images/*.tar
        exec tests/lab/lab exec env PATH="$PATH:/usr/sbin" bash "$TEST_FILE" "${selected_cases[@]}"
    fi
    LAB_STATE=build/labs/$(basename "$TEST_FILE" .sh) \
        exec tests/lab/lab run "$@" -- bash "$TEST_FILE" "${selected_cases[@]}"
}

before_case() {
    local name=${CASE#test_}
    name=${name//_/-}
    NAMESPACE=$(printf '%.50s-%d' "${name,,}" "$BASHPID")
    sed "s/namespace: default/namespace: $NAMESPACE/" "$KUBECONFIG" |
        install -m 600 /dev/stdin "$SCRATCH/.kubeconfig"
    export KUBECONFIG=$SCRATCH/.kubeconfig
    kubectl create namespace "$NAMESPACE" >/dev/null
    defer remove_namespace
    wait_until kubectl get serviceaccount/default configmap/kube-root-ca.crt
}

# KEEP=1 leaves a case's objects for inspection.
remove_namespace() {
    [[ -z ${KEEP:-} ]] || return 0
    kubectl delete pods --all --grace-period 1 --wait=false --request-timeout 10s >/dev/null
    kubectl delete namespace "$NAMESPACE" --wait=false --request-timeout 10s >/dev/null
}

diagnose_case() {
    echo "--- pods and events in $NAMESPACE"
    kubectl get pods --request-timeout 10s -o \
        custom-columns=NAME:.metadata.name,PHASE:.status.phase,REASON:.status.reason,MESSAGE:.status.message
    kubectl events --request-timeout 10s | tail -n 30
    echo "--- Plimsoll"
    kubectl get pods --namespace plimsoll --request-timeout 10s
    tail --quiet -n 40 /var/log/pods/plimsoll_*/*/*.log 2>/dev/null
    if [[ -e $LAB_STATE/guest.disk ]]; then
        echo "--- Plimsoll on $GUEST"
        kubectl logs --namespace plimsoll --tail 40 --request-timeout 20s "$(agent_pod "$GUEST")"
    fi
    echo "--- the components' logs are in $LAB_STATE/log"
}

# pod_json NAME SCRIPT [JQ_FILTER]: a pod whose container "main" runs SCRIPT in the test image.
# In the filter, `main` is that container.
pod_json() {
    jq -n --arg name "$1" --arg script "$2" --arg image "$TEST_IMAGE" '
        def main: .spec.containers[0];
        {apiVersion: "v1", kind: "Pod", metadata: {$name},
         spec: {restartPolicy: "Never", terminationGracePeriodSeconds: 1, dnsPolicy: "Default",
                containers: [{name: "main", $image, command: ["sh", "-c", $script]}]}} | '"${3:-.}"
}

# create_pod NAME SCRIPT [JQ_FILTER]
create_pod() {
    pod_json "$@" | kubectl create -f - >/dev/null
}

# field OBJECT JQ_FILTER [KUBECTL_OPTION...], as in `field pod/writer .status.phase`.
field() {
    kubectl get "$1" -o json "${@:3}" | jq -rc "$2"
}

# wait_for_field OBJECT JQ_FILTER EXPECTED [KUBECTL_OPTION...]
wait_for_field() {
    wait_until prints "$3" field "$1" "$2" "${@:4}"
}

# wait_for_phase POD PHASE
wait_for_phase() {
    wait_for_field "pod/$1" .status.phase "$2"
}

# agent_pod [NODE]: the name of the agent's pod, in namespace plimsoll.
agent_pod() {
    field pods '.items[] | select(.metadata.deletionTimestamp == null) | .metadata.name' \
        --namespace plimsoll --selector app.kubernetes.io/component=agent \
        --field-selector "spec.nodeName=${1:-$NODE}"
}

agent_log() {
    kubectl logs --namespace plimsoll "$(agent_pod)" "$@"
}
