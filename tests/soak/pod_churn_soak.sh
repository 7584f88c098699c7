#!/bin/bash
# Starts and removes pods for MINUTES (default 10), half of them over their limit. Each of those
# must be evicted and no other, and the agent must end as it began.
. "$(dirname "$0")/../lib/cluster.sh"
. tests/cluster/visibility.sh
use_lab
lab install

readonly MINUTES=${MINUTES:-10}

# Pipes and sockets come and go with connections.
footprint() {
    ask_agent /metrics --fail >"$SCRATCH/metrics"
    echo "$(find "/proc/$(agent_pid)/fd" -type l ! -lname 'socket:*' ! -lname 'pipe:*' | wc -l) descriptors," \
        "$(grep -c '^plimsoll_' "$SCRATCH/metrics") series," \
        "$(awk '$1 ~ /^plimsoll_meter_map_entries/ { print $2 }' "$SCRATCH/metrics") map entries"
}

anonymous_kib() {
    awk '$1 == "RssAnon:" { print $2 }' "/proc/$(agent_pid)/status"
}

churn_once() {
    local i
    for i in 1 2 3; do
        create_hog "calm-$1-$i" 'hog -x /tmp/f 4; hog /data/f 9' "$(sized 10Mi)"' | main |= limit("20Mi")'
    done
    create_hog "linked-$1" 'hog /data/f 100' "$(sized 10Mi)"
    create_hog "unlinked-$1" 'hog -u /data/f 100' "$(sized 10Mi)"
    create_hog "layer-$1" 'hog /tmp/f 100' 'main |= limit("10Mi") | .spec.restartPolicy = "Always"'

    assert_evicted "linked-$1" emptyDir
    assert_evicted "unlinked-$1" emptyDir
    assert_evicted "layer-$1" pod
    for i in 1 2 3; do
        wait_for_written "calm-$1-$i" 9
        wait_until is_untouched "calm-$1-$i"
    done
    kubectl delete pods --all --grace-period 1 >/dev/null
}

test_churn() {
    local round=0 deadline=$((SECONDS + MINUTES * 60)) pid before memory
    pid=$(agent_pid) before=$(footprint)
    # The first rounds fill the report's list of records and the allocator's pools.
    while ((round < 3)); do
        churn_once $((++round))
    done
    memory=$(anonymous_kib)
    while ((SECONDS < deadline)); do
        churn_once $((++round))
    done

    wait_until prints "$before" footprint
    assert_between "$(anonymous_kib)" 0 $((memory + 1024)) "anonymous KiB"
    assert_equal "$(agent_pid)" "$pid"
    echo "$((round * 6)) pods; $before; from $memory to $(anonymous_kib) anonymous KiB"
}

VERBOSE=1 run_cases test_churn
