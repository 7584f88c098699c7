#!/bin/bash
# The time from a material change on the node's disk until a watcher has the new report. The peer is
# the kubelet's summary, the only other place that gives the node's free bytes, timed on the same
# changes.
. "$(dirname "$0")/cluster.sh"
use_lab
lab install

# Within the burst of writes that the agent allows itself for moving figures.
readonly TRIALS=${TRIALS:-9}
readonly BALLAST=/var/lib/kubelet/ballast STEP=$((256 * MiB))

now_ms() {
    echo $((${EPOCHREALTIME/./} / 1000))
}

summary_available() {
    kubectl get --raw "/api/v1/nodes/$NODE/proxy/stats/summary" | jq -e .node.fs.availableBytes
}

summary_is_below() {
    (($(summary_available) < $1))
}

test_change_to_report() {
    local trial started mark available
    defer rm -f "$BALLAST"
    wait_for_field "nsr/$NODE" 'has("status")' true
    exec 4< <(exec kubectl get "nsr/$NODE" --watch -o jsonpath='{.status.filesystems[0].availableBytes}{"\n"}')
    defer kill $!
    read -r -t 60 available <&4

    for ((trial = 1; trial <= TRIALS; trial++)); do
        sleep "$((RANDOM % 10)).$((RANDOM % 10))$((RANDOM % 10))" # out of step with both samplers
        mark=$((available - STEP / 2)) started=$(now_ms)
        fallocate --length $((trial * STEP)) "$BALLAST"
        while ((available >= mark)); do
            read -r -t 60 available <&4
        done
        echo $(($(now_ms) - started)) >>"$SCRATCH/report"
        wait_until summary_is_below "$mark"
        echo $(($(now_ms) - started)) >>"$SCRATCH/summary"
    done
    row "Change to NodeStorageReport, $TRIALS trials" "$(spread "$SCRATCH/report" 1000 s)"
    row "Change to the kubelet's summary, polled every 0.5 s" "$(spread "$SCRATCH/summary" 1000 s)"
}

run_cases test_change_to_report
