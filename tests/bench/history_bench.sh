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

end() {
    kill "$1" 2>/dev/null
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
    defer end "$pid"
    WAIT_SECONDS=300 WAIT_PAUSE=3 wait_until holds_every_pod
    row "$1: seconds until it holds every pod" $((SECONDS - started))
    sleep "$RUN_SECONDS"
    kib=$(awk '$1 == "VmHWM:" { print $2 }' "/proc/$pid/status")
    row "$1: peak memory" "$((kib / 1024)) MiB"
    end "$pid"
    wait "$pid"
    assert_between "$kib" 1 $((256 * 1024)) "KiB of memory"
}

test_the_controller_and_recommend_keep_their_budgets() {
    local server most wall user system TIMEFORMAT='%3R %3U %3S'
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
    most=$(get "$server/writes")
    row 'Writes a second, in the busiest five seconds' "$most"

    { time "$PLIMSOLL" recommend -A >"$SCRATCH/rows"; } 2>"$SCRATCH/time"
    read -r wall user system <"$SCRATCH/time"
    row 'recommend -A' "$wall s ($user s user, $system s system)"
    assert_equal "$(wc -l <"$SCRATCH/rows")" 10001 rows
    assert_between "$most" 1 20 'writes in a second'
    assert_between $((10#${wall/./})) 0 5000 'milliseconds to recommend'
}

run_cases test_the_controller_and_recommend_keep_their_budgets
