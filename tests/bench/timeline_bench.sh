#!/bin/bash
# Draws the README's picture, as build/timeline.svg: the disk that a runaway pod holds over time,
# under Plimsoll and under the kubelet alone. Each pod writes 20 MiB/s to an emptyDir of 100Mi. The
# figures are the file's blocks, which owe nothing to the meter. The kubelet's trials start 21 s
# apart, so that they meet its walks at different points.
. "$(dirname "$0")/cluster.sh"
use_lab --disk-size 40G
lab install >/dev/null

readonly TRIALS=3 PICTURE=build/timeline.svg
export WAIT_SECONDS=400

# trial NAME: writes "SECONDS MIB" lines to $SCRATCH/NAME.samples, for as long as the file exists.
trial() {
    local file blocks
    create_hog "$1" "$(await go); hog -r 20 /data/big 8192" "$(sized 100Mi)"
    wait_for_phase "$1" Running
    file=/var/lib/kubelet/pods/$(uid_of "$1")/volumes/kubernetes.io~empty-dir/data/big
    signal "$1" go
    WAIT_PAUSE=0.02 wait_until test -e "$file"
    {
        while blocks=$(stat --format %b "$file" 2>/dev/null); do
            echo "$EPOCHREALTIME $blocks"
            sleep 0.2
        done
        echo "$EPOCHREALTIME 0"
    } | awk 'NR == 1 { start = $1 } { printf "%.2f %.1f\n", $1 - start, $2 / 2048 }' >"$SCRATCH/$1.samples"
}

# run_trials WHO SECONDS_APART
run_trials() {
    local number pid pids=()
    for number in $(seq "$TRIALS"); do
        ((number == 1)) || sleep "$2"
        trial "$1-$number" &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do
        wait "$pid"
    done
    for number in $(seq "$TRIALS"); do
        sort -nk2 "$SCRATCH/$1-$number.samples" | awk 'END { print $2 }'
    done >"$SCRATCH/$1.peaks"
    row "Peak under $1" "$(spread "$SCRATCH/$1.peaks" 1 MiB)"
}

test_usage_over_time() {
    run_trials plimsoll 10
    label_namespace plimsoll.dev/mode=observe
    run_trials kubelet 21
    rm -rf build/timeline
    mkdir build/timeline
    cp "$SCRATCH"/*.{samples,peaks} build/timeline
    gnuplot -c tests/bench/timeline.gnuplot build/timeline "$TRIALS" >"$PICTURE"
    row "The picture" "$PICTURE"
}

run_cases test_usage_over_time
