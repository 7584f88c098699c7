#!/bin/bash
# Whether the agent stays in the coarse gear beside pods that write slowly under their limits and one
# that idles at 95% of its own, and what following them costs the agent.
#
#   PODS=50 SAMPLES=60 tests/bench/gears_bench.sh
. "$(dirname "$0")/cluster.sh"
use_lab
lab install >/dev/null

readonly PODS=${PODS:-50} SAMPLES=${SAMPLES:-60}
export WAIT_SECONDS=600

# start_pods NAME COUNT SCRIPT
start_pods() {
    pod_json "$1" "$3" '
        .spec += {nodeName: "'"$NODE"'", hostNetwork: true, automountServiceAccountToken: false,
                  volumes: [{name: "data", emptyDir: {sizeLimit: "100Mi"}}]}
        | main.volumeMounts = [{name: "data", mountPath: "/data"}]
        | .metadata.name += "-\(range('"$2"'))"' | kubectl create -f - >/dev/null
}

has_all_running() {
    prints true field pods 'all(.items[]; .status.phase == "Running")'
}

is_in_coarse_gear() {
    local metrics
    metrics=$(ask_agent /metrics)
    grep -q '^plimsoll_meter_fine_gear{.*"ext4"} 0$' <<<"$metrics"
}

test_slow_writers() {
    local agent before fine=0 _
    start_pods idle 1 'exec hog /data/file 95'
    start_pods slow "$PODS" 'while sleep 0.5; do printf "%16384s" >>/data/log; done'
    wait_until has_all_running
    wait_until is_in_coarse_gear

    agent=$(agent_pid) before=$(cpu_ns "$agent")
    sleep 30
    row "The agent's CPU a minute" "$((($(cpu_ns "$agent") - before) * 2 / 1000000)) ms"
    for _ in $(seq "$SAMPLES"); do
        sleep 0.5
        is_in_coarse_gear || fine=$((fine + 1))
    done
    row "Samples in the fine gear, with $PODS slow writers" "$fine of $SAMPLES"
}

KEEP=1 run_cases test_slow_writers
