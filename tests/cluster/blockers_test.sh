#!/bin/bash
# Blockers, the second decision, and both methods of eviction.
. "$(dirname "$0")/../lib/cluster.sh"
. tests/cluster/eviction.sh
use_lab --kubelet "$SLOW_KUBELET"
lab install

readonly GUARDED='.metadata.labels.app = "guarded"'

annotated() {
    echo ".metadata.annotations[\"$1\"] = \"$2\""
}

# defers_until_lifted FILTER BLOCKER COMMAND...: 35 MiB is past the usual fence, and under the ceiling.
defers_until_lifted() {
    label_namespace plimsoll.dev/blockers=honor
    create_hog hog 'sleep 2; hog /data/big 35' "$(sized 20Mi) | $1"
    wait_for_written hog 35
    wait_until has_event hog EvictionDeferred
    assert_contains "$(events hog EvictionDeferred)" "$2"
    assert_untouched hog
    "${@:3}"
    assert_evicted hog emptyDir
}

test_do_not_disrupt() {
    local key=karpenter.sh/do-not-disrupt
    defers_until_lifted "$(annotated $key true)" $key kubectl annotate pod/hog "$key-"
}

test_do_not_disrupt_for_a_time() {
    local key=karpenter.sh/do-not-disrupt
    defers_until_lifted "$(annotated $key 1h)" $key kubectl annotate --overwrite pod/hog "$key=15s"
}

test_do_not_evict() {
    local key=karpenter.sh/do-not-evict
    defers_until_lifted "$(annotated $key true)" $key kubectl annotate pod/hog "$key-"
}

test_not_safe_to_evict() {
    local key=cluster-autoscaler.kubernetes.io/safe-to-evict
    defers_until_lifted "$(annotated $key false)" $key kubectl annotate --overwrite pod/hog "$key=true"
}

test_a_used_up_budget() {
    create_budget all 1
    defers_until_lifted "$GUARDED" "PodDisruptionBudget all" create_pod replica 'sleep 600' "$GUARDED"
}

test_the_fence_stands_at_the_ceiling() {
    label_namespace plimsoll.dev/blockers=honor
    create_hog hog 'sleep 2; hog /data/big 2000' "$(sized 30Mi) | $(annotated karpenter.sh/do-not-evict true)"
    assert_evicted hog emptyDir
    assert_fenced hog 60
}

test_blockers_need_the_namespaces_consent() {
    create_budget all 1
    create_hog hog 'hog /data/big 24' "$(sized 20Mi) | $GUARDED | $(annotated karpenter.sh/do-not-evict true)"
    assert_evicted hog emptyDir
}

# A policy takes a moment to apply, so it also refuses dry runs, which show when it has.
forbid_status_writes() {
    jq -n --arg name "$NAMESPACE" '
        {apiVersion: "admissionregistration.k8s.io/v1", metadata: {$name}}
        | . + {kind: "ValidatingAdmissionPolicy", spec: {
              matchConstraints: {
                  namespaceSelector: {matchLabels: {"kubernetes.io/metadata.name": $name}},
                  resourceRules: [{apiGroups: [""], apiVersions: ["v1"], operations: ["UPDATE"],
                                   resources: ["pods/status"]}]},
              validations: [{expression:
                  "!request.dryRun && !request.userInfo.username.endsWith(\":plimsoll-agent\")"}]}},
          . + {kind: "ValidatingAdmissionPolicyBinding",
               spec: {policyName: $name, validationActions: ["Deny"]}}' | kubectl create -f -
    create_pod probe true
    wait_until refuses_status_writes
}

refuses_status_writes() {
    [[ $(kubectl patch pod/probe --subresource status --patch '{"status":{"reason":"Probe"}}' \
        --dry-run=server 2>&1) == *ValidatingAdmissionPolicy* ]]
}

test_a_refused_status_falls_back_to_deletion() {
    forbid_status_writes
    create_hog hog 'hog /data/big 24' "$(sized 20Mi)"
    assert_deleted hog emptyDir
}

# ---- From here on the method is api ----

test_the_eviction_api() {
    create_hog hog 'hog /data/big 24' "$(sized 20Mi)"
    assert_deleted hog emptyDir
}

# hold_up SCRIPT [SECOND_BUDGET]: a pod that is over its limit, and whose eviction its budgets refuse.
hold_up() {
    create_budget all 1
    [[ -z ${2:-} ]] || create_budget "$2" 0
    create_hog hog "$(await go); hog -x /data/big 24; $1" "$(sized 20Mi) | $GUARDED"
    wait_for_phase hog Running
    signal hog go
    wait_for_agent hog "not evicted yet"
}

test_spared_when_it_frees_its_space() {
    hold_up "$(await free); rm /data/big; sleep 600"
    signal hog free
    wait_for_agent hog spared
    kubectl delete poddisruptionbudget all
    assert_untouched hog
}

test_spared_when_it_gains_a_blocker_and_evicted_when_it_loses_it() {
    hold_up 'sleep 600'
    kubectl annotate pod/hog karpenter.sh/do-not-disrupt=true
    label_namespace plimsoll.dev/blockers=honor
    wait_for_agent hog spared
    kubectl delete poddisruptionbudget all
    assert_untouched hog
    kubectl annotate pod/hog karpenter.sh/do-not-disrupt-
    assert_deleted hog emptyDir
}

test_a_pod_of_the_same_name_is_spared() {
    hold_up 'sleep 600'
    kubectl delete pod/hog --force --grace-period 0
    create_hog hog 'sleep 600' "$(sized 20Mi)"
    wait_for_phase hog Running
    holds_for 6 is_untouched hog
}

test_two_budgets_hold_it_until_they_go() {
    hold_up 'sleep 600' second
    assert_untouched hog
    kubectl delete poddisruptionbudgets --all
    assert_deleted hog emptyDir
}

test_no_budget_undoes_the_fence() {
    hold_up "$(await more); hog /data/more 2000; sleep 600"
    signal hog more
    assert_deleted hog emptyDir
    assert_json "$record" .fenced
    assert_between "$(written hog)" 0 $((8 * MiB))
}

run_side_by_side test_do_not_disrupt test_do_not_disrupt_for_a_time test_do_not_evict \
    test_not_safe_to_evict test_a_used_up_budget test_the_fence_stands_at_the_ceiling \
    test_blockers_need_the_namespaces_consent test_a_refused_status_falls_back_to_deletion
lab install --set agent.evictionMethod=api
run_side_by_side test_the_eviction_api test_spared_when_it_frees_its_space \
    test_spared_when_it_gains_a_blocker_and_evicted_when_it_loses_it \
    test_a_pod_of_the_same_name_is_spared test_two_budgets_hold_it_until_they_go \
    test_no_budget_undoes_the_fence
