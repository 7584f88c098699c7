#!/bin/bash
# How often the fence is armed by a container's first write. The container's first process writes
# 64 KiB at a time, at full speed, against a limit of 100Ki with no slack: an armed fence kills it
# by its second write. The kubelet has no fence to compare with.
#
#   TRIALS=10 tests/bench/arming_bench.sh
. "$(dirname "$0")/cluster.sh"
use_lab
lab install --set-json 'agent.extraArgs=["--slack=0"]' >/dev/null

readonly TRIALS=${TRIALS:-10}

# start_trial PLACE NUMBER
start_trial() {
    local filter='main.resources.limits["ephemeral-storage"] = "100Ki"' file=/tmp/big
    [[ $1 != emptydir ]] || filter=$(sized 100Ki) file=/data/big
    create_hog "$1-$2" '' "$filter | main.command = [\"hog\", \"-p\", \"/progress/written\", \"$file\", \"200\"]"
}

# report PLACE HOW
report() {
    local trial
    for trial in $(seq "$TRIALS"); do
        wait_until has_event "$1-$trial" Evicted
        written "$1-$trial"
    done >"$SCRATCH/bytes"
    row "$1, started $2" "armed in $(awk '$1 <= 131072' "$SCRATCH/bytes" | wc -l) of $TRIALS; $(
        spread "$SCRATCH/bytes" "$MiB" MiB) written"
}

test_one_at_a_time() {
    local place trial
    for place in emptydir layer; do
        for trial in $(seq "$TRIALS"); do
            start_trial "$place" "$trial"
            wait_until has_event "$place-$trial" Evicted
        done
        report "$place" "one at a time"
    done
}

test_all_at_once() {
    local place trial
    for place in emptydir layer; do
        for trial in $(seq "$TRIALS"); do
            start_trial "$place" "$trial" &
        done
    done
    wait
    report emptydir "all at once"
    report layer "all at once"
}

run_cases test_one_at_a_time test_all_at_once
