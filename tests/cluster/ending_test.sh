#!/bin/bash
# How an evicted pod ends, and how its controller replaces it.
. "$(dirname "$0")/../lib/cluster.sh"
. tests/cluster/eviction.sh
. tests/cluster/workloads.sh
use_lab --kubelet "$SLOW_KUBELET"
lab install

# ---- Repeat offenders ----

# assert_waits NUMBER DURATION_REGEX: that pod of the workload is stopped, and says so.
assert_waits() {
    wait_until waiting_pod "$1"
    pod=$(waiting_pod "$1")
    assert_matches "$(cause_of "$pod")" "exceeds .* keep being evicted, so .* replaced in $2, at 20"
    wait_until has_event "$pod" EvictionBackOff
    wait_until is_cleaned_up "$(uid_of "$pod")"
    wait_until prints '["False",false]' pod_field "$pod" \
        '.status | [(.conditions[] | select(.type == "Ready").status), any(.containerStatuses[]; .ready)]'
    wait_until prints null pod_field "$pod" .status.podIP
}

# The first pod goes at once, the second waits 40 s, and the third 80 s: so a fourth cannot start
# within two minutes. The soak test sits those out.
backs_off() {
    local pod
    watch_pods
    create_workload "$@"
    assert_waits 2 '[34].s'
    touch "$WAITING/$CASE"
    assert_waits 3 '1m[12].s'
    assert_json "$(history_of_pods 'map(.[0].metadata.creationTimestamp | fromdate)')" \
        'length == 3 and .[2] - .[1] >= 40'
    assert_json "$(history_of_pods '.[0]')" 'all(.metadata.labels["plimsoll.dev/replace-after"] == null)'
    assert_failed_is_final
    wait_for_field "nodestoragereport/$NODE" \
        "[.status.evictions[] | select(.namespace == \"$NAMESPACE\") | [.pod, .count]]" "[[\"$pod\",3]]"
    assert_matches "$("$PLIMSOLL" explain "$pod")" "is not replaced until 20.*That makes 3 pods of"
}

test_a_deployment_backs_off() {
    backs_off Deployment
}

test_a_stateful_set_backs_off_short_of_the_fence() {
    backs_off StatefulSet 'hog /data/big 12' "$IN_EMPTY_DIR"
}

test_a_daemon_set_backs_off() {
    backs_off DaemonSet
}

test_a_job_backs_off() {
    backs_off Job 'sleep 1; exec hog /tmp/big 30'
}

all_are_waiting() {
    (($(find "$WAITING" -type f | wc -l) == 4))
}

# Those four count their third pod's wait under another agent.
test_the_agent_is_replaced_meanwhile() {
    wait_until all_are_waiting
    kubectl delete --namespace plimsoll "pod/$(agent_pod)"
    kubectl rollout status --namespace plimsoll daemonset/plimsoll-agent --timeout 2m
}

# rolls_out KIND: well before its second pod's 40 s are over.
rolls_out() {
    local due
    watch_pods
    create_workload "$1"
    wait_until waiting_pod 2
    due=$(pod_field "$(waiting_pod 2)" '.metadata.labels["plimsoll.dev/replace-after"]')
    kubectl set resources "$1/unpack" --limits ephemeral-storage=1Gi
    kubectl rollout status "$1/unpack" --timeout 2m
    assert_json "$(history_of_pods 'map(.[0].metadata.creationTimestamp | fromdate)')" "length == 3 and .[2] < $due"
}

test_a_deployments_rollout_does_not_wait() {
    rolls_out Deployment
}

test_a_stateful_sets_rollout_does_not_wait() {
    rolls_out StatefulSet
}

# ---- A chance to exit ----

# create_polite NAME SECONDS_TO_EXIT [JQ_FILTER]: it goes a little over its limit on `signal NAME go`.
create_polite() {
    create_hog "$1" "trap 'touch /progress/asked; sleep $2; touch /progress/saved; exit 0' TERM
        $(await go); hog -x /data/big 22; while :; do sleep 1 & wait; done" "$(sized 20Mi) | ${3:-.}"
    wait_for_phase "$1" Running
    signal "$1" go
}

pre_stop() {
    echo "main.lifecycle.preStop.exec.command = [\"sh\", \"-c\", \"touch /progress/hooked; $1\"]"
}

grace() {
    echo ".metadata.annotations[\"plimsoll.dev/grace\"] = \"$1\""
}

test_pre_stop_and_sigterm_come_first() {
    create_polite app 1 "$(pre_stop true)"
    assert_evicted app emptyDir
    assert test -e "$SCRATCH/app/hooked" -a -e "$SCRATCH/app/saved"
    assert_equal "$(pod_field app '.status.containerStatuses[0].state.terminated.exitCode')" 0
}

test_a_long_hook_does_not_cost_it_its_sigterm() {
    create_polite app 0 "$(pre_stop 'sleep 600')"
    assert_evicted app emptyDir
    assert test -e "$SCRATCH/app/hooked" -a -e "$SCRATCH/app/saved"
}

test_more_time_takes_the_annotation() {
    create_polite hasty 30
    create_polite patient 10 "$(grace 1m)"
    create_polite capped 30 "$(grace 1m) | .spec.terminationGracePeriodSeconds = 3"
    assert_evicted patient emptyDir
    assert_evicted hasty emptyDir
    assert_evicted capped emptyDir
    assert_equal "$(cd "$SCRATCH" && echo ./*/asked ./*/saved)" \
        './capped/asked ./hasty/asked ./patient/asked ./patient/saved'
}

test_the_fence_holds_during_the_grace() {
    create_hog hog "trap '$(await more); hog /data/more 2000' TERM
        command hog -x /data/big 22; while :; do sleep 1 & wait; done" "$(sized 20Mi) | $(grace 10m)"
    assert_json "$(record hog)" '.fenced | not'
    signal hog more
    assert_evicted hog emptyDir
    assert_fenced hog 6
    wait_until prints true eval 'record hog | jq .fenced'
}

# ---- The phase follows the teardown ----

# A filter for a pod that takes all the CPU that the node has left.
all_cpu() {
    local requested
    requested=$(field pods '[.items[].spec.containers[].resources.requests.cpu // "0m" | rtrimstr("m") | tonumber]
        | add' --namespace plimsoll)
    echo "main.resources.requests.cpu = \"$(($(field "node/$NODE" .status.allocatable.cpu) * 1000 - requested))m\""
}

test_a_successor_is_admitted_on_a_full_node() {
    create_hog hog "$(await go); hog /data/big 24" "$(sized 20Mi) | $(all_cpu)"
    wait_for_phase hog Running
    create_pod next 'sleep 600' "$(all_cpu)"
    wait_for_field pod/next '.status.conditions[0].reason' Unschedulable
    signal hog go
    wait_for_field pod/next '.status.phase != "Pending"' true
    assert_equal "$(pod_field next '.status | "\(.phase) \(.reason)"')" "Running null"
}

test_a_job_sees_the_exit_code() {
    watch_pods
    pod_json job 'hog /tmp/big 12' 'main.resources.limits["ephemeral-storage"] = "10Mi"' | jq '
        {apiVersion: "batch/v1", kind: "Job", metadata, spec: {template: {spec}, backoffLimit: 0,
         podFailurePolicy: {rules: [{action: "FailJob", onExitCodes: {operator: "In", values: [137]}}]}}}' |
        kubectl create -f -
    wait_for_field job/job 'any(.status.conditions[]?; .type == "Failed")' true
    assert_json "$(field job/job .status.conditions)" 'all(.reason == "PodFailurePolicy")'
    assert_failed_is_final
}

# ---- From here on the method is api ----

test_the_eviction_api_backs_off_too() {
    local pod
    watch_pods
    create_workload Deployment 'hog /tmp/big 12'
    assert_waits 2 '[34].s'
    assert_json "$(history_of_pods '.[0]')" 'any(.metadata.deletionTimestamp)'
}

WAITING=$(mktemp -d)
run_side_by_side test_a_deployments_rollout_does_not_wait test_a_stateful_sets_rollout_does_not_wait \
    test_pre_stop_and_sigterm_come_first test_a_long_hook_does_not_cost_it_its_sigterm \
    test_more_time_takes_the_annotation test_the_fence_holds_during_the_grace \
    test_a_successor_is_admitted_on_a_full_node test_a_job_sees_the_exit_code
run_side_by_side test_a_deployment_backs_off test_a_stateful_set_backs_off_short_of_the_fence \
    test_a_daemon_set_backs_off test_a_job_backs_off test_the_agent_is_replaced_meanwhile
rm -r "$WAITING"
lab install --set agent.evictionMethod=api
run_cases test_the_eviction_api_backs_off_too
