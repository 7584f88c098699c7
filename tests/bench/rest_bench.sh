#!/bin/bash
# CPU time at rest, beside the kubelet's and containerd's, with half the files in an emptyDir and
# half in a writable layer. The kubelet walks every one to two minutes, so a window may hold one
# walk or none. The agent's audits are further apart than all the windows, and are
# paced to take at most 30 ms a minute.
#
#   WINDOWS=3 WINDOW=60 FILES="50000 500000" tests/bench/rest_bench.sh
. "$(dirname "$0")/cluster.sh"
use_lab
lab install >/dev/null

readonly WINDOWS=${WINDOWS:-3} WINDOW=${WINDOW:-60} FILES=${FILES:-50000 500000}
export WAIT_SECONDS=600

# add_files NAME COUNT
add_files() {
    # shellcheck disable=SC2016
    create_hog "$1" 'for top in /data /tmp; do for i in $(seq '$(($2 / 2000))'); do
        mkdir $top/$i; cd $top/$i; seq 1000 | xargs touch; done; done; hog /data/done 1' 'empty_dir("data"; {})'
    wait_for_written "$1" 1
    sync --file-system /var/lib
}

# Prints the microseconds a minute of the agent, and then of the kubelet and containerd together.
measure_window() {
    local i pids=("$(agent_pid)" "$(lab pid kubelet)" "$(lab pid containerd)") used=()
    for i in "${!pids[@]}"; do
        used[i]=$(cpu_ns "${pids[i]}")
    done
    sleep "$WINDOW"
    for i in "${!pids[@]}"; do
        used[i]=$((($(cpu_ns "${pids[i]}") - used[i]) * 60 / WINDOW / 1000))
    done
    echo "${used[0]} $((used[1] + used[2]))"
}

measure() {
    local _
    for _ in $(seq "$WINDOWS"); do
        measure_window
    done >"$SCRATCH/windows"
    cut -d ' ' -f 1 "$SCRATCH/windows" >"$SCRATCH/agent"
    cut -d ' ' -f 2 "$SCRATCH/windows" >"$SCRATCH/peers"
    row "CPU a minute with $1 files" "$(spread "$SCRATCH/agent" 1000 ms); kubelet and containerd $(
        spread "$SCRATCH/peers" 1000 ms); $(ratio "$SCRATCH"/{peers,agent}) times less"
}

test_cpu_at_rest() {
    local count before=0
    for count in $FILES; do
        add_files "files-$count" $((count - before))
        before=$count
        measure "$count"
    done
    assert_equal "$(field "nodestoragereport/$NODE" .status.meter)" bpf
}

run_cases test_cpu_at_rest
