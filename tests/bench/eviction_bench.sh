#!/bin/bash
# From passing a limit to the writer's death, and the bytes written meanwhile, beside the stock
# kubelet on the same node. The figures are the writer's own. The kubelet's trials run in an
# observed namespace, side by side and spread over a minute, so that they meet its walks at
# different points. A full-speed writer stops at 1 GiB, to spare the disk, and waits for its death.
#
#   TRIALS=3 KUBELET_TRIALS=3 tests/bench/eviction_bench.sh
. "$(dirname "$0")/cluster.sh"
use_lab --disk-size 40G
lab install >/dev/null

readonly TRIALS=${TRIALS:-3} KUBELET_TRIALS=${KUBELET_TRIALS:-3}
readonly PLACES=(emptydir layer logs) RATES=(20 0) # MiB a second; 0 is full speed
declare -rA FILE=([emptydir]=/data/big [layer]=/tmp/big [logs]=-)
# Rotation keeps logs under 50Mi. The runtime adds 40 bytes to each line of 1,024.
declare -rA LIMIT=([emptydir]=100Mi [layer]=100Mi [logs]=5Mi)
declare -rA MARK_KIB=([emptydir]=102400 [layer]=102400 [logs]=$((5120 * 1024 / 1064)))
export WAIT_SECONDS=400

# start_trial WHO PLACE RATE NUMBER
start_trial() {
    local filter="main |= limit(\"${LIMIT[$2]}\")"
    [[ $2 != emptydir ]] || filter=$(sized "${LIMIT[$2]}")
    create_hog "$1-$2-$3-$4" "hog -r $3 -m ${MARK_KIB[$2]} ${FILE[$2]} $(($3 ? 8192 : 1024))" "$filter"
}

# One at a time, since writers would slow each other.
run_plimsoll() {
    local place rate trial
    for trial in $(seq "$TRIALS"); do
        for place in "${PLACES[@]}"; do
            for rate in "${RATES[@]}"; do
                start_trial plimsoll "$place" "$rate" "$trial"
                assert_json "$(record "plimsoll-$place-$rate-$trial")" '.outcome == "evicted"'
                wait_until refute pgrep --exact hog
            done
        done
    done
}

run_kubelet() {
    local place rate trial
    label_namespace plimsoll.dev/mode=observe
    for trial in $(seq "$KUBELET_TRIALS"); do
        ((trial == 1)) || sleep $((60 / KUBELET_TRIALS + 1))
        for place in "${PLACES[@]}"; do
            for rate in "${RATES[@]}"; do
                start_trial kubelet "$place" "$rate" "$trial"
            done
        done
    done
    wait_until prints true field pods 'all(.items[]; .status.phase == "Failed")'
    wait_until refute pgrep --exact hog
}

# report PLACE RATE
report() {
    local who pace="$2 MiB/s"
    (($2)) || pace="full speed"
    for who in plimsoll kubelet; do
        awk '{ print $2 }' "$SCRATCH/$who-$1-$2-"*/written >"$SCRATCH/$who.us"
        awk -v mark=$((MARK_KIB[$1] * KiB)) '{ printf "%.0f\n", $1 - mark }' "$SCRATCH/$who-$1-$2-"*/written \
            >"$SCRATCH/$who.bytes"
    done
    row "$1, $pace: crossing to dead" "$(spread "$SCRATCH/plimsoll.us" 1000 ms); kubelet $(
        spread "$SCRATCH/kubelet.us" 1000000 s); $(ratio "$SCRATCH"/{kubelet,plimsoll}.us) times sooner"
    row "$1, $pace: past the limit" "$(spread "$SCRATCH/plimsoll.bytes" "$MiB" MiB); kubelet $(
        spread "$SCRATCH/kubelet.bytes" "$MiB" MiB)"
}

test_crossing_to_dead() {
    local place rate
    run_plimsoll
    run_kubelet
    row "Trials for each row" "$TRIALS; kubelet $KUBELET_TRIALS"
    for place in "${PLACES[@]}"; do
        for rate in "${RATES[@]}"; do
            report "$place" "$rate"
        done
    done
}

run_cases test_crossing_to_dead
