# One agent heeds another's count of a workload's evictions.
# shellcheck disable=SC2154

. tests/cluster/workloads.sh

test_a_replacement_waits_on_another_node() {
    local pod
    label_namespace plimsoll.dev/mode=observe
    defer kubectl uncordon "$NODE" "$GUEST"
    kubectl cordon "$GUEST"
    watch_pods
    create_workload Deployment
    kubectl rollout status deployment/unpack --timeout 5m
    kubectl cordon "$NODE"
    kubectl uncordon "$GUEST"

    label_namespace plimsoll.dev/mode=enforce
    wait_until waiting_pod 2
    pod=$(waiting_pod 2)
    assert_equal "$(history_of_pods 'map(.[-1].spec.nodeName)')" "[\"$NODE\",\"$GUEST\"]"
    assert_contains "$(cause_of "$pod")" 'keep being evicted'
    wait_for_field "pod/$pod" '.status.conditions[] | select(.type == "Ready").status' False
    assert_failed_is_final
}

run_cases test_a_replacement_waits_on_another_node
