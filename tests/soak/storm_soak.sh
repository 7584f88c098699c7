#!/bin/bash
# Each kind of controller runs a pod that passes its limit as it starts, for ten minutes, while the
# agent is replaced each minute. None may make over 3 pods in two minutes, or 8 in all.
# shellcheck disable=SC2016
. "$(dirname "$0")/../lib/cluster.sh"
. tests/cluster/eviction.sh
. tests/cluster/workloads.sh
use_lab
lab install

makes_few_pods() {
    local starts
    watch_pods
    create_workload "$@"
    sleep 600
    starts=$(history_of_pods 'map(.[0].metadata.creationTimestamp | fromdate) | .[0] as $first | map(. - $first)')
    echo "# $CASE made pods at $starts s" >&3
    assert_json "$starts" 'length >= 5 and length <= 8 and all(range(3; length) as $i | .[$i] - .[$i - 3]; . >= 120)'
    assert_failed_is_final
}

test_a_deployment() {
    makes_few_pods Deployment
}

# The kubelet's own walks find this one too.
test_a_stateful_set_with_an_empty_dir() {
    makes_few_pods StatefulSet 'hog /data/big 12' "$IN_EMPTY_DIR"
}

test_a_daemon_set() {
    makes_few_pods DaemonSet
}

test_a_job() {
    makes_few_pods Job 'sleep 1; exec hog /tmp/big 30'
}

test_the_agent_is_replaced() {
    local _
    for _ in {1..9}; do
        sleep 60
        kubectl delete --namespace plimsoll "pod/$(agent_pod)"
    done
    kubectl rollout status --namespace plimsoll daemonset/plimsoll-agent --timeout 2m
}

exec 3>&1
run_side_by_side test_a_deployment test_a_stateful_set_with_an_empty_dir test_a_daemon_set test_a_job \
    test_the_agent_is_replaced
