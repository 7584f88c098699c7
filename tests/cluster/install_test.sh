#!/bin/bash
# Installing, confining, upgrading and removing the agent. The cases run in order.
. "$(dirname "$0")/../lib/cluster.sh"
use_lab

readonly WITH_EMPTY_DIR='main.volumeMounts = [{name: "scratch", mountPath: "/scratch"}]
    | .spec.volumes = [{name: "scratch", emptyDir: {sizeLimit: "100Mi"}}]'

wait_for_our_eviction() {
    wait_for_field "pod/$1" \
        '.status | [.phase, any(.conditions[]?; .type == "plimsoll.dev/Evicted")]' '["Failed",true]'
}

installed_objects() {
    kubectl get --all-namespaces --selector app.kubernetes.io/name=plimsoll -o name \
        pods,daemonsets,serviceaccounts,clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings
}

# as_agent METHOD PATH [BODY]: a dry run with $token. Prints "allowed" or the reason why not.
as_agent() {
    local type=application/json
    [[ $1 != PATCH ]] || type=application/merge-patch+json
    curl --silent --show-error --cacert "$LAB_STATE/pki/ca.crt" --oauth2-bearer "$token" \
        --request "$1" ${3:+--header "Content-Type: $type" --data "$3"} "https://10.96.0.1$2?dryRun=All" |
        jq -r 'if .status == "Failure" then .message | sub(".*denied request: "; "") else "allowed" end'
}

# refusal OWN_NODE TARGET_NODE
refusal() {
    echo "the agent of node '$1' may not change an object of node '$2'"
}

check_policy_on_pods() {
    local pods=/api/v1/namespaces/$NAMESPACE/pods evict='{"status": {"phase": "Failed"}}'
    local deadline='{"spec": {"activeDeadlineSeconds": 1}}'
    create_pod here 'sleep 1000' ".spec.nodeName = \"$NODE\""
    create_pod there 'sleep 1000' '.spec.nodeName = "other-node"'
    create_pod nowhere 'sleep 1000' '.spec.schedulerName = "absent"'
    defer kubectl delete pod there --force --grace-period 0

    wait_until prints "$(refusal "$NODE" other-node)" as_agent DELETE "$pods/there"
    assert_equal "$(as_agent PATCH "$pods/there/status" "$evict")" "$(refusal "$NODE" other-node)"
    assert_equal "$(as_agent DELETE "$pods/nowhere")" "$(refusal "$NODE" "")"
    assert_equal "$(as_agent PATCH "$pods/here/status" "$evict")" allowed
    assert_equal "$(as_agent DELETE "$pods/here")" allowed
    assert_equal "$(as_agent PATCH "$pods/there" "$deadline")" "$(refusal "$NODE" other-node)"
    assert_equal "$(as_agent PATCH "$pods/here" "$deadline")" allowed
    assert_contains "$(as_agent PATCH "$pods/here" "$(field pod/here '{spec} | .spec.containers[0].image = "other"')")" \
        "may change nothing in a pod's spec"
    assert_contains "$(as_agent POST "$pods/there/eviction" {})" 'cannot create resource "pods/eviction"'
}

check_policy_on_reports() {
    local reports=/apis/plimsoll.dev/v1alpha1/nodestoragereports change
    local report='{"apiVersion": "plimsoll.dev/v1alpha1", "kind": "NodeStorageReport",
        "metadata": {"name": "other-node"}}'
    assert_equal "$(as_agent POST "$reports" "$report")" "$(refusal "$NODE" other-node)"

    kubectl create -f - <<<"$report"
    assert_equal "$(as_agent PATCH "$reports/other-node" '{"metadata": {"labels": {"a": "b"}}}')" \
        "$(refusal "$NODE" other-node)"
    change=$(field "nodestoragereport/$NODE" '{status}')
    assert_equal "$(as_agent PATCH "$reports/other-node/status" "$change")" "$(refusal "$NODE" other-node)"
    assert_equal "$(as_agent PATCH "$reports/$NODE/status" "$change")" allowed
}

test_manifest_installs_a_working_agent() {
    make --silent image
    lab load build/image.tar
    capture kubectl apply -f deploy/plimsoll.yaml
    assert_status 0
    assert_equal "$stderr" "" warnings
    kubectl rollout status --namespace plimsoll daemonset/plimsoll-agent --timeout 3m
    wait_for_field "nodestoragereport/$NODE" .status.meter bpf

    create_pod flooder 'flood /scratch/file 200 /dev/null; sleep 1000' "$WITH_EMPTY_DIR"
    wait_for_our_eviction flooder
}

test_completion_offers_the_clusters_names() {
    assert_equal "$("$PLIMSOLL" __complete top -n kube-s)" $'kube-system\n:4'
    assert_equal "$("$PLIMSOLL" __complete top --node '')" "$NODE"$'\n:4'
    assert_equal "$("$PLIMSOLL" __complete explain -n plimsoll plimsoll-a)" "$(agent_pod)"$'\n:4'
    assert_equal "$("$PLIMSOLL" __complete explain '')" :4 'in an empty namespace'
}

test_agent_gives_up_sys_admin() {
    local pid sets sys_admin=$((1 << 21))
    pid=$(pgrep --full '^/usr/bin/plimsoll agent')
    sets=$(awk '/^Cap(Eff|Prm)/ { print $2 }' /proc/"$pid"/task/*/status | sort -u)
    assert_equal "$((16#$sets & sys_admin))" 0 "CAP_SYS_ADMIN in some thread"
}

test_agent_is_confined_to_its_node() {
    local token
    token=$(kubectl create token plimsoll-agent --namespace plimsoll \
        --bound-object-kind Pod --bound-object-name "$(agent_pod)")
    kubectl create -f - <<<'{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "other-node"}}'
    defer kubectl delete node other-node

    check_policy_on_pods
    check_policy_on_reports
    assert_contains "$(as_agent GET /api/v1/secrets)" 'cannot list resource "secrets"'

    token=$(kubectl create token plimsoll-agent --namespace plimsoll)
    assert_equal "$(as_agent DELETE "/api/v1/namespaces/$NAMESPACE/pods/here")" "$(refusal "" "$NODE")"
}

test_deleting_the_manifest_leaves_nothing() {
    assert_contains "$(installed_objects)" daemonset.apps/plimsoll-agent
    kubectl delete -f deploy/plimsoll.yaml --timeout 3m
    assert_equal "$(installed_objects)" ""
    refute kubectl get crd nodestoragereports.plimsoll.dev
}

test_upgrade_under_load_loses_no_count_and_harms_no_pod() {
    local name old_agent
    lab install
    for name in churner-1 churner-2; do
        create_pod "$name" 'while flood /scratch/file 95 /dev/null; do sleep 1; rm /scratch/file; done' \
            "$WITH_EMPTY_DIR"
    done
    create_pod holder 'flood /scratch/old 90 /dev/null; until [ -e /scratch/go ]; do sleep 0.2; done
        flood /scratch/new 30 /dev/null; sleep 1000' "$WITH_EMPTY_DIR"
    kubectl wait pods --all --for condition=Ready --timeout 2m
    wait_until prints $((90 * MiB)) kubectl exec holder -- stat -c %s /scratch/old
    old_agent=$(agent_pod)

    lab install --set log.format=json
    refute test "$(agent_pod)" = "$old_agent"
    assert_json "$(agent_log | sed -n 1p)" 'type == "object"'

    kubectl exec holder -- touch /scratch/go || true # The eviction may cut this short.
    wait_for_our_eviction holder
    for name in churner-1 churner-2; do
        assert_equal "$(field "pod/$name" .status.phase)" Running "$name"
    done
}

test_uninstall_takes_the_fence_away_and_leaves_pods_running() {
    lab install --set log.format=json
    create_pod tenant 'sleep 1000' "$WITH_EMPTY_DIR"
    wait_for_phase tenant Running

    helm uninstall plimsoll --namespace plimsoll
    wait_until prints "" installed_objects
    assert_equal "$(field pod/tenant .status.phase)" Running
    # Unlinked, so that the kubelet does not see it either.
    assert kubectl exec tenant -- sh -c 'exec 3>/scratch/file; rm /scratch/file; head -c 200m /dev/zero >&3'
}

run_cases test_manifest_installs_a_working_agent test_agent_gives_up_sys_admin \
    test_completion_offers_the_clusters_names \
    test_agent_is_confined_to_its_node test_deleting_the_manifest_leaves_nothing \
    test_upgrade_under_load_loses_no_count_and_harms_no_pod \
    test_uninstall_takes_the_fence_away_and_leaves_pods_running
