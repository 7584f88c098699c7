#!/bin/bash
# The whole path on a real disk: the agent reports it, and the extender keeps a pod off it.
. "$(dirname "$0")/../lib/cluster.sh"
use_lab
. tests/cluster/scheduling.sh

readonly FILLER=/var/filler ON_THE_NODE='del(.spec.nodeSelector) | main.resources.requests["ephemeral-storage"] = "2Gi"'

headroom() {
    field "nodestoragereport/$NODE" '.status.filesystems[0].headroomBytes'
}

extender_refuses() {
    waiting_pod_json probe none "$ON_THE_NODE" | jq --arg node "$NODE" '{Pod: ., NodeNames: [$node]}' |
        call_extender filter | jq --exit-status '.FailedNodes | length == 1'
}

test_a_pod_waits_until_the_disk_has_room() {
    wait_for_field "nodestoragereport/$NODE" ".status.filesystems[0].headroomBytes > 3 * $GiB" true
    defer rm -f "$FILLER"
    fallocate --length $(($(headroom) - GiB)) "$FILLER"
    wait_until extender_refuses

    submit ours plimsoll "$ON_THE_NODE"
    wait_for_refusal ours 'too little disk headroom'
    submit control default-scheduler "$ON_THE_NODE"
    wait_for_node_of control "$NODE"
    assert_equal "$(field pod/ours .spec.nodeName)" null

    rm "$FILLER"
    local freed=$SECONDS
    wait_for_node_of ours "$NODE"
    echo "bound $((SECONDS - freed)) s after the file was removed"
    wait_for_phase ours Running
}

# age_pod NAME: its time is set back, in place of ten minutes' wait. The kubelet would put it right.
age_pod() {
    lab stop kubelet
    defer lab start kubelet
    kubectl patch "pod/$1" --subresource status --type merge \
        --patch "$(jq -n '.status.startTime = (now - 600 | todate)')"
}

# wait_for_peak UID JQ_TEST
wait_for_peak() {
    wait_for_field "nodestoragereport/$NODE" "any(.status.emptyDirPeaks[]?; .uid == \"$1\" and $2)" true
}

# An earlier case's pods are charged until they are gone.
wait_for_an_empty_node() {
    wait_for_field pods 'all(.items[]; .metadata.namespace == "plimsoll")' true --all-namespaces
}

test_an_idle_size_limit_does_not_close_the_node() {
    local anywhere='del(.spec.nodeSelector)' uid
    wait_for_an_empty_node
    submit idle default-scheduler "$anywhere"' | scratch("20Gi")
        | main.volumeMounts = [{name: "scratch", mountPath: "/s"}]
        | main.command[2] = "dd if=/dev/zero of=/s/file bs=1M count=64; sleep 3600"'
    uid=$(field pod/idle .metadata.uid)
    wait_for_peak "$uid" ".usedBytes >= 64 * $MiB"
    rm "/var/lib/kubelet/pods/$uid/volumes/kubernetes.io~empty-dir/scratch/file"
    wait_for_peak "$uid" ".peakBytes >= 64 * $MiB and .usedBytes < $MiB"
    assert_between "$(headroom)" "$GiB" $((8 * GiB))
    submit tiny plimsoll "$anywhere"' | main.resources.requests["ephemeral-storage"] = "1Mi"'
    wait_for_node_of tiny "$NODE"

    submit large plimsoll "$anywhere"' | scratch("1Gi")'
    wait_for_refusal large 'too little disk headroom'
    age_pod idle
    wait_for_node_of large "$NODE"
}

# headroom_for_fit: in MiB, as `fit` works it out.
headroom_for_fit() {
    waiting_pod_json probe none "$ON_THE_NODE" | "$PLIMSOLL" fit -f - -o json |
        jq ".nodes[0].disks[0].headroomBytes / $MiB | floor"
}

# A pod of the workload once wrote 1Gi and is gone. Its successor has been idle for ten minutes.
test_a_workload_is_charged_for_what_an_earlier_pod_wrote() {
    local member='del(.spec.nodeSelector) | scratch("2Gi") | .metadata.labels["plimsoll.dev/workload"] = "batch"
        | main.volumeMounts = [{name: "scratch", mountPath: "/s"}]' free
    wait_for_an_empty_node
    submit first default-scheduler "$member"' | main.command[2] = "fallocate -l 1G /s/file; sleep 3600"'
    wait_for_field workloadstoragehistories "any(.items[]; .status.peakBytes >= $GiB)" true
    kubectl delete pod first
    submit second default-scheduler "$member"
    wait_for_field "nodestoragereport/$NODE" \
        "(.status.includedPods | index(\"$(field pod/second .metadata.uid)\")) and
         all(.status.emptyDirPeaks[]?; .peakBytes < $GiB) and .status.filesystems[0].podBytes < $GiB" true
    wait_for_phase second Running
    # So that the history stays deleted at the end.
    kubectl scale --namespace plimsoll deployment/plimsoll-controller --replicas 0
    wait_for_field pods '.items | length' 0 --namespace plimsoll --selector app.kubernetes.io/component=controller
    age_pod second

    free=$(($(headroom) / MiB))
    assert_between "$(headroom_for_fit)" $((free - 1280 - 100)) $((free - 1280 + 100))
    submit large plimsoll "del(.spec.nodeSelector) | scratch(\"$((free - 600))Mi\")"
    wait_for_refusal large 'too little disk headroom'
    submit medium plimsoll "del(.spec.nodeSelector) | scratch(\"$((free - 1600))Mi\")"
    wait_for_node_of medium "$NODE"
    remove_pods medium
    holds_for 6 prints null field pod/large .spec.nodeName

    kubectl delete workloadstoragehistories --all
    wait_for_node_of large "$NODE"
}

lab install --set history.enabled=true
start_extender
start_scheduler plimsoll '.extenders = extenders'
wait_until extender_is_ready
run_cases test_a_pod_waits_until_the_disk_has_room test_an_idle_size_limit_does_not_close_the_node \
    test_a_workload_is_charged_for_what_an_earlier_pod_wrote
