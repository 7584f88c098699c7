#!/bin/bash
# From passing a limit of 100Mi to the writer's death, and the bytes written meanwhile, beside the
# stock kubelet on the same node. The figures are the writer's own. The kubelet's trials run in an
# observed namespace, side by side and started apart, so that they meet its walks at different
# points. There a full-speed writer stops at 2 GiB, to spare the disk.
#
#   TRIALS=5 KUBELET_TRIALS=3 tests/bench/eviction_bench.sh [CASE...]
. "$(dirname "$0")/cluster.sh"
use_lab --disk-size 32G
lab install >/dev/null

readonly TRIALS=${TRIALS:-5} KUBELET_TRIALS=${KUBELET_TRIALS:-3}
readonly LIMIT_MIB=100 FLAT_OUT_MIB=2048
export WAIT_SECONDS=300
declare -rA FILE=([emptydir]=/data/big [layer]=/tmp/big)

# start_trial PLACE MIB_PER_SECOND NUMBER: 0 is full speed.
start_trial() {
    local filter="main |= limit(\"${LIMIT_MIB}Mi\")" size=$(($2 ? 8192 : FLAT_OUT_MIB))
    [[ $1 != emptydir ]] || filter=$(sized "${LIMIT_MIB}Mi")
    create_hog "$1-$2-$3" "hog -r $2 -m $((LIMIT_MIB * 1024)) ${FILE[$1]} $size" "$filter"
}

# report WHO PLACE MIB_PER_SECOND
report() {
    local files=("$SCRATCH/$2-$3-"*/written) pace="$3 MiB/s" time bytes
    (($3)) || pace="full speed"
    time=$(awk '{ print $2 }' "${files[@]}" | spread 1000 ms)
    bytes=$(awk -v limit=$((LIMIT_MIB * MiB)) '{ print $1 - limit }' "${files[@]}" | spread "$MiB" MiB)
    row "$1, $2, $pace, ${#files[@]} trials" "dead after $time; past the limit $bytes"
}

test_plimsoll() {
    local place rate trial
    for place in emptydir layer; do
        for rate in 20 0; do
            for trial in $(seq "$TRIALS"); do
                start_trial "$place" "$rate" "$trial"
                # Full-speed writers would slow each other.
                ((rate)) || wait_until has_event "$place-$rate-$trial" Evicted
            done
            for trial in $(seq "$TRIALS"); do
                assert_json "$(record "$place-$rate-$trial")" '.outcome == "evicted"'
            done
            report Plimsoll "$place" "$rate"
        done
    done
}

# Rotation keeps logs under 50Mi, so their limit is lower. The runtime adds a prefix to each line,
# so the bytes are from the agent's record.
test_plimsoll_on_logs() {
    local rate trial
    for rate in 20 0; do
        for trial in $(seq "$TRIALS"); do
            create_hog "logs-$rate-$trial" "sleep 1; hog -r $rate - 4096" 'main |= limit("5Mi")'
            record "logs-$rate-$trial" | jq '.used - .limit' >>"$SCRATCH/logs-$rate"
        done
        row "Plimsoll, logs, $( ((rate)) && echo "$rate MiB/s" || echo full speed), $TRIALS trials" \
            "past the limit when killed $(spread "$MiB" MiB <"$SCRATCH/logs-$rate")"
    done
}

test_kubelet() {
    local place rate trial
    label_namespace plimsoll.dev/mode=observe
    for trial in $(seq "$KUBELET_TRIALS"); do
        ((trial == 1)) || sleep 11
        for place in emptydir layer; do
            start_trial "$place" 20 "$trial"
            start_trial "$place" 0 "$trial"
        done
    done
    wait_until prints true field pods 'all(.items[]; .status.reason == "Evicted")'
    for place in emptydir layer; do
        for rate in 20 0; do
            report kubelet "$place" "$rate"
        done
    done
}

run_cases test_plimsoll test_plimsoll_on_logs test_kubelet
