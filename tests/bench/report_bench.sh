#!/bin/bash
# The time from a material change on the node's disk until a watcher has the new report.
. "$(dirname "$0")/../lib/cluster.sh"
use_lab
lab install

readonly TRIALS=12 BALLAST=/var/lib/kubelet/ballast STEP=$((256 * MiB))

now_ms() {
    echo $((${EPOCHREALTIME/./} / 1000))
}

test_change_to_report() {
    local trial started before available
    defer rm -f "$BALLAST"
    wait_for_field "nsr/$NODE" 'has("status")' true
    exec 3< <(kubectl get "nsr/$NODE" --watch -o jsonpath='{.status.filesystems[0].availableBytes}{"\n"}')
    defer kill $!
    read -r -t 60 available <&3

    for ((trial = 1; trial <= TRIALS; trial++)); do
        sleep "0.$((RANDOM % 10))" # out of step with the agent's samples
        before=$available started=$(now_ms)
        fallocate --length $((trial * STEP)) "$BALLAST"
        while ((before - available < STEP / 2)); do
            read -r -t 60 available <&3
        done
        echo $(($(now_ms) - started))
    done >"$SCRATCH/times"
    jq -rs 'sort | "change to report: median \(.[length / 2 | floor]) ms (\(min)-\(max)), \(length) trials"' \
        "$SCRATCH/times"
}

VERBOSE=1 run_cases test_change_to_report
