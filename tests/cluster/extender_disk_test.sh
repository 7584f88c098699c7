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

lab install
start_extender
start_scheduler plimsoll '.extenders = [extender]'
wait_until extender_is_ready
run_cases test_a_pod_waits_until_the_disk_has_room
