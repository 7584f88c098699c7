#!/bin/bash
# The controller and `recommend -A` at 5,000 nodes, 150,000 pods and 10,000 workloads, against the
# stand-in API server of history_cluster.py. It fails if one of them passes its budget.
. "$(dirname "$0")/../lib/test.sh"

readonly LISTEN=127.0.0.1:${HISTORY_BENCH_PORT:-19747} RUN_SECONDS=${RUN_SECONDS:-90}
exec 3>&1

row() {
    printf '%-52s %s\n' "$1" "$2" >&3
}

get() {
    curl --silent --fail --noproxy '*' "$1"
}

holds_every_pod() {
    get "http://$LISTEN/metrics" |
        awk '/^plimsoll_workload_running_pods/ { pods += $2 } END { exit pods != 150000 }'
}

# run_controller WHEN
run_controller() {
    local pid kib started=$SECONDS
    "$PLIMSOLL" controller --taint --listen "$LISTEN" &
    pid=$!
    defer kill "$pid"
    WAIT_SECONDS=300 WAIT_PAUSE=3 wait_until holds_every_pod
    row "$1: seconds until it holds every pod" $((SECONDS - started))
    sleep "$RUN_SECONDS"
    kib=$(awk '$1 == "VmHWM:" { print $2 }' "/proc/$pid/status")
    row "$1: peak memory" "$((kib / 1024)) MiB"
    kill "$pid"
    wait "$pid"
    assert_between "$kib" 1 $((256 * 1024)) "KiB of memory"
}

test_the_controller_and_recommend_keep_their_budgets() {
    local server most total started milliseconds
    python3 tests/bench/history_cluster.py "$SCRATCH/port" &
    defer kill $!
    wait_until test -s "$SCRATCH/port"
    server=http://127.0.0.1:$(<"$SCRATCH/port")
    export KUBECONFIG=$SCRATCH/kubeconfig
    jq -n --arg server "$server" '{"current-context": "c", clusters: [{name: "c", cluster: {$server}}],
        contexts: [{name: "c", context: {cluster: "c"}}]}' >"$KUBECONFIG"

    run_controller 'First start'
    get "$server/fill"
    run_controller Restart
    read -r most total < <(get "$server/writes")
    row 'Writes in the busiest second, and in all' "$most, $total"

    started=$(date +%s%3N)
    assert_equal "$("$PLIMSOLL" recommend -A | wc -l)" 10001 rows
    milliseconds=$(($(date +%s%3N) - started))
    row 'recommend -A' "$milliseconds ms"
    assert_between "$most" 1 20 'writes in a second'
    assert_between "$milliseconds" 0 5000 'milliseconds to recommend'
}

run_cases test_the_controller_and_recommend_keep_their_budgets
