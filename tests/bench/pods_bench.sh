#!/bin/bash
# The agent's memory with many pods, each with an emptyDir, a limit and a running container.
#
#   PODS=250 tests/bench/pods_bench.sh
. "$(dirname "$0")/cluster.sh"
use_lab
lab install >/dev/null

readonly PODS=${PODS:-250}
export WAIT_SECONDS=900

report() {
    local pid
    pid=$(agent_pid)
    row "Agent memory with $1 pods" "$(status_kib "$pid" VmRSS) KiB resident, $(status_kib "$pid" RssAnon) KiB of it anonymous"
}

has_all_running() {
    (($(pgrep --count --full '^sleep 86400') == PODS))
}

test_memory() {
    report 0
    # The host's network spares each pod the slowest part of its start.
    pod_json pod 'echo started >/data/file; exec sleep 86400' '
        .spec += {nodeName: "'"$NODE"'", hostNetwork: true, automountServiceAccountToken: false,
                  volumes: [{name: "data", emptyDir: {sizeLimit: "10Mi"}}]}
        | main += {volumeMounts: [{name: "data", mountPath: "/data"}],
                   resources: {limits: {"ephemeral-storage": "20Mi"}}}
        | .metadata.name = "pod-\(range('"$PODS"'))"' | kubectl create -f - >/dev/null
    wait_until has_all_running
    report "$PODS"
}

KEEP=1 run_cases test_memory
