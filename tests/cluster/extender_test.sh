#!/bin/bash
# A real kube-scheduler calls the extender. The nodes and their reports are made up, so that the
# figures are exact; extender_disk_test.sh has a real disk. The stock scheduler is the control.
. "$(dirname "$0")/../lib/cluster.sh"
use_lab
. tests/cluster/scheduling.sh

readonly NO_DISK='too little disk headroom'

# wait_for_verdict NODE JQ_FILTER true|false: until the extender has heard of the latest report.
wait_for_verdict() {
    wait_until prints "$3" verdict "$1" "$2"
}

verdict() {
    waiting_pod_json probe none ".metadata.namespace = \"$NAMESPACE\" | $2" |
        jq --arg node "$1" '{Pod: ., NodeNames: [$node]}' | call_extender filter |
        jq '.NodeNames | length == 1'
}

# create_reported_node NAME HEADROOM_GIB
create_reported_node() {
    create_node "$1"
    publish_report "$1" "$2"
    wait_for_verdict "$1" "scratch(\"$2Gi\")" true
    wait_for_verdict "$1" "scratch(\"$(($2 + 1))Gi\")" false
}

# submit_burst SCHEDULER COUNT JQ_FILTER: the pods are gated, then all let go in the same instant.
submit_burst() {
    local i server urls=()
    server=$(kubectl config view -o 'jsonpath={.clusters[0].cluster.server}')
    for ((i = 0; i < $2; i++)); do
        waiting_pod_json "$1-$i" "$1" "$3 | .spec.schedulingGates = [{name: \"a.b/c\"}]"
        urls+=("$server/api/v1/namespaces/$NAMESPACE/pods/$1-$i")
    done >"$SCRATCH/burst.json"
    kubectl create -f "$SCRATCH/burst.json" >/dev/null
    curl --no-progress-meter --fail --parallel --cacert "$PKI/ca.crt" --cert "$PKI/admin.crt" \
        --key "$PKI/admin.key" --request PATCH --header 'Content-Type: application/merge-patch+json' \
        --data '{"spec": {"schedulingGates": null}}' "${urls[@]}" >/dev/null
}

# Prints "BOUND REFUSED".
tally() {
    field pods '[.items[]] | "\(map(select(.spec.nodeName)) | length) \(map(select(
        any(.status.conditions[]?; .reason == "Unschedulable"))) | length)"'
}

test_a_full_disk_that_looks_empty_is_avoided() {
    create_reported_node full 1
    create_reported_node roomy 50
    local prefer_full='scratch("3Gi") | .spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution =
        [{weight: 100, preference: {matchFields: [{key: "metadata.name", operator: "In", values: ["full"]}]}}]'
    submit by-name plimsoll "$prefer_full"
    submit by-object whole-nodes "$prefer_full"
    wait_for_node_of by-name roomy
    wait_for_node_of by-object roomy
    submit control default-scheduler "$prefer_full"
    wait_for_node_of control full
}

test_more_headroom_wins() {
    create_reported_node tight 10
    create_reported_node loose 80
    submit ballast default-scheduler '.spec.nodeName = "loose" | main.resources.requests.cpu = "16"'
    submit ours plimsoll 'main.resources.requests.cpu = "1"'
    wait_for_node_of ours loose
    submit control default-scheduler 'main.resources.requests.cpu = "1"'
    wait_for_node_of control tight
}

test_three_of_five_bind_and_the_rest_when_space_is_freed() {
    create_reported_node burst 10
    submit_burst plimsoll 5 'scratch("3Gi")'
    wait_until prints '3 2' tally
    holds_for 2 prints '3 2' tally

    publish_report burst 16
    local freed=$SECONDS
    wait_until prints '5 0' tally
    echo "bound $((SECONDS - freed)) s after the report"
    assert_equal "$(field pods '[.items[].metadata.annotations["plimsoll.dev/woken-at"] | values] | length')" 2

    submit_burst default-scheduler 5 'scratch("3Gi")'
    wait_until prints '10 0' tally
}

test_a_burst_overfills_no_node_of_several() {
    create_reported_node left 10
    create_reported_node right 7
    submit_burst plimsoll 12 'scratch("3Gi")'
    wait_until prints '5 7' tally
    assert_equal "$(field pods '[.items[].spec.nodeName | values] | sort | join(" ")')" \
        'left left left right right'
}

test_a_slot_that_only_the_report_knows_blocks_the_last_volume() {
    local name driver='{name: "disks.test", registered: true, limit: 2}'
    create_node slots
    create_csi_node slots disks.test 2
    for name in first last control; do
        create_volume "$name" "{\"csi\": {\"driver\": \"disks.test\", \"volumeHandle\": \"$name\"}}"
    done
    wait_for_verdict slots 'claim("first") | claim("last")' true
    publish_report slots 50 ".status.csiDrivers = [$driver + {volumes: [{handle: \"stray\"}]}]"
    wait_for_verdict slots 'claim("first") | claim("last")' false

    submit first plimsoll 'claim("first")'
    wait_for_node_of first slots
    submit last plimsoll 'claim("last")'
    wait_for_refusal last 'too few free attach slots'
    submit control default-scheduler 'claim("control")'
    wait_for_node_of control slots

    remove_pods control
    publish_report slots 50 ".status.csiDrivers = [$driver]"
    wait_for_node_of last slots
}

test_a_failed_attach_closes_the_node_until_a_detach() {
    create_node crowded
    create_csi_node crowded crowded.test 25
    local name
    for name in held refused next; do
        create_volume "$name" "{\"csi\": {\"driver\": \"crowded.test\", \"volumeHandle\": \"$name\"}}"
    done
    wait_for_verdict crowded 'claim("next")' true
    create_attachment held crowded crowded.test '{attached: true}'
    create_attachment refused crowded crowded.test \
        '{attachError: {time: (now - 200 | todate), message: "rpc error: code = ResourceExhausted desc = full"}}'
    wait_for_verdict crowded 'claim("next")' false

    submit next plimsoll 'claim("next")'
    wait_for_refusal next 'too few free attach slots; an attach failed'
    assert_matches "$(field pod/next '.status.conditions[0].message')" 'failed [3-9]m ago'
    kubectl delete volumeattachment held
    wait_for_node_of next crowded
}

# publish_capacity NODE SIZE: for the case's own storage class.
publish_capacity() {
    kubectl apply -f - >/dev/null <<<"{apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity,
        metadata: {name: $1}, storageClassName: $NAMESPACE, capacity: $2,
        nodeTopology: {matchLabels: {pool: $1}}}"
}

# Nothing provisions these claims, so each stays pinned to the node that the scheduler chose.
pins() {
    field pvc '[.items[].metadata.annotations["volume.kubernetes.io/selected-node"] | values] | sort | join(" ")'
}

test_claims_are_summed_and_a_burst_overfills_no_pool() {
    local node
    kubectl create -f - <<<"{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: pools.test},
        spec: {storageCapacity: true}}"
    kubectl create -f - <<<"{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NAMESPACE},
        provisioner: pools.test, volumeBindingMode: WaitForFirstConsumer}"
    for node in east west; do
        create_node "$node" ".metadata.labels.pool = \"$node\""
        create_csi_node "$node" pools.test 25
        publish_capacity "$node" 100Gi
    done

    submit double plimsoll 'new_volume("a"; "60Gi") | new_volume("b"; "60Gi")'
    wait_for_refusal double "too little storage for all of the pod's claims"
    remove_pods double
    submit_burst plimsoll 6 'new_volume("v"; "40Gi")'
    wait_until prints 'east east west west' pins
    holds_for 2 prints 'east east west west' pins
    publish_capacity west 120Gi
    wait_until prints 'east east west west west' pins
}

# Left alone, the scheduler would evict the pod of lower priority, on the node that has no disk.
test_preemption_spares_a_node_that_would_be_refused() {
    local busy='main.resources.requests.cpu = "40"'
    kubectl create priorityclass "$NAMESPACE-low" --value 1
    kubectl create priorityclass "$NAMESPACE-high" --value 2
    create_reported_node cramped 1
    create_reported_node spacious 10
    submit spared none "$busy | .spec.nodeName = \"cramped\""
    submit victim none "$busy | .spec.nodeName = \"spacious\" | .spec.priorityClassName = \"$NAMESPACE-low\""
    wait_for_verdict spacious 'scratch("6Gi")' true
    submit urgent plimsoll "$busy | scratch(\"6Gi\") | .spec.priorityClassName = \"$NAMESPACE-high\""
    wait_for_field pod/victim '.metadata.deletionTimestamp != null' true
    assert_equal "$(field pod/spared .metadata.deletionTimestamp)" null

    # Its disk is held while the victim goes.
    wait_for_verdict spacious 'scratch("6Gi")' false
    remove_pods victim
    wait_for_node_of urgent spacious
}

test_only_the_scheduler_may_call() {
    create_node guarded
    submit target nobody
    local verb bind status=(--output /dev/null --write-out '%{http_code}')
    bind=$(field pod/target '{PodName: "target", PodNamespace: .metadata.namespace,
                              PodUID: .metadata.uid, Node: "guarded"}')
    for verb in filter prioritize preempt bind; do
        assert_equal "$(curl --silent --insecure "${status[@]}" --data "$bind" "$EXTENDER/$verb")" 403
        assert_equal "$(call_extender "$verb" "${status[@]}" --cert "$PKI/kubelet.crt" \
            --key "$PKI/kubelet.key" <<<"$bind")" 403
        assert_equal "$(curl --silent "${status[@]}" --data "$bind" "$EXTENDER_STATUS/$verb")" 404
    done
    assert_equal "$(call_extender filter "${status[@]}" <<<'{"Pod":')" 400
    assert_equal "$(head -c 17M /dev/zero | call_extender filter "${status[@]}")" 413
    assert_equal "$(field pod/target .spec.nodeName)" null

    bind_target() { call_extender bind <<<"$bind"; }
    wait_until prints '{"Error":""}' bind_target
    assert_equal "$(field pod/target .spec.nodeName)" guarded
    assert_lacks "$(bind_target)" '"Error":""'
}

test_fit_reads_the_live_cluster_and_a_saved_one_alike() {
    create_reported_node surveyed 5
    waiting_pod_json pod none 'scratch("6Gi")' >"$SCRATCH/pod.json"
    kubectl get -A -o yaml nodes,pods,pvc,pv,sc,csinodes,csidrivers,volumeattachments,nodestoragereports \
        >"$SCRATCH/cluster.yaml"
    local live saved surveyed='.nodes[] | select(.name == "surveyed")'
    capture "$PLIMSOLL" fit --pod "$SCRATCH/pod.json" -o json
    assert_status 1
    live=$(jq "$surveyed" <<<"$stdout")
    capture "$PLIMSOLL" fit --pod "$SCRATCH/pod.json" --cluster "$SCRATCH/cluster.yaml" -o json
    saved=$(jq "$surveyed" <<<"$stdout")
    assert_json "$live" ".report == \"fresh\" and .findings[0].left == 5 * $GiB"
    assert_equal "$saved" "$live"
}

test_a_restart_forgets_neither_bound_nor_waiting_pods() {
    create_reported_node restart 10
    submit bound plimsoll 'scratch("6Gi")'
    wait_for_node_of bound restart
    submit waiting plimsoll 'scratch("6Gi")'
    wait_for_refusal waiting "$NO_DISK"

    lab restart extender
    wait_until extender_is_ready
    assert_equal "$(verdict restart 'scratch("5Gi")')" false
    assert_equal "$(verdict restart 'scratch("4Gi")')" true
    publish_report restart 12
    wait_for_node_of waiting restart

    has_counted() { curl --silent --fail "$EXTENDER_STATUS/metrics" | grep "^plimsoll_extender_$1 [1-9]"; }
    wait_until has_counted 'binds_total{outcome="bound"}'
    wait_until has_counted wakes_total
}

install_report_type
start_extender
start_scheduler plimsoll '.extenders = extenders'
start_scheduler whole-nodes '.extenders = [extender | .nodeCacheCapable = false]'
wait_until extender_is_ready

# First and alone: any other case's nodes and pods would make the scheduler retry by itself.
run_cases test_three_of_five_bind_and_the_rest_when_space_is_freed
run_side_by_side test_a_full_disk_that_looks_empty_is_avoided test_more_headroom_wins \
    test_a_burst_overfills_no_node_of_several \
    test_a_slot_that_only_the_report_knows_blocks_the_last_volume \
    test_a_failed_attach_closes_the_node_until_a_detach \
    test_claims_are_summed_and_a_burst_overfills_no_pool \
    test_preemption_spares_a_node_that_would_be_refused \
    test_only_the_scheduler_may_call test_fit_reads_the_live_cluster_and_a_saved_one_alike
run_cases test_a_restart_forgets_neither_bound_nor_waiting_pods
