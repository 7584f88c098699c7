#!/bin/bash
# The agent's memory and CPU time with many idle pods, each with an emptyDir, a limit and a running
# container, beside the kubelet's. Memory is sampled every 2 s, after a scrape of the agent's metrics.
#
#   PODS=250 SAMPLES=5 tests/bench/pods_bench.sh
. "$(dirname "$0")/cluster.sh"
use_lab
lab install >/dev/null

readonly PODS=${PODS:-250} SAMPLES=${SAMPLES:-5}
export WAIT_SECONDS=900

report() {
    local agent kubelet _
    agent=$(agent_pid) kubelet=$(lab pid kubelet)
    for _ in $(seq "$SAMPLES"); do
        sleep 2
        assert_equal "$(ask_agent /metrics | tail -n 1)" 200
        status_kib "$agent" VmRSS >>"$SCRATCH/resident-$1"
        status_kib "$agent" RssAnon >>"$SCRATCH/anonymous-$1"
        status_kib "$kubelet" VmRSS >>"$SCRATCH/kubelet-$1"
    done
    row "Resident memory with $1 pods" "$(spread "$SCRATCH/resident-$1" 1024 MiB); kubelet $(
        spread "$SCRATCH/kubelet-$1" 1024 MiB)"
    row "The anonymous part of that" "$(spread "$SCRATCH/anonymous-$1" 1024 MiB)"
}

# minute_of_cpu PID: in milliseconds.
minute_of_cpu() {
    local before
    before=$(cpu_ns "$1")
    sleep 60
    echo $((($(cpu_ns "$1") - before) / 1000000))
}

report_cpu() {
    minute_of_cpu "$(lab pid kubelet)" >"$SCRATCH/kubelet-cpu" &
    minute_of_cpu "$(agent_pid)" >"$SCRATCH/agent-cpu"
    wait $!
    row "CPU a minute with $PODS pods" "$(<"$SCRATCH/agent-cpu") ms; kubelet $(<"$SCRATCH/kubelet-cpu") ms"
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
    report_cpu
}

KEEP=1 run_cases test_memory
