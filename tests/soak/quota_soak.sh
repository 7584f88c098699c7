#!/bin/bash
# Pods that sit at their quotas through several of the kubelet's walks, on an emulated node with XFS.
# GUEST_FILESYSTEM=ext4 repeats it there.
# shellcheck disable=SC2016
. "$(dirname "$0")/../lib/cluster.sh"
. tests/cluster/eviction.sh
export GUEST_FILESYSTEM=${GUEST_FILESYSTEM:-xfs} FRESH_LAB=1
use_lab --nodes 2
lab install --set agent.onLimit=refuse

export WAIT_SECONDS=900 WAIT_PAUSE=3
readonly WALKS=3

# create_filler NAME FILE JQ_FILTER: it keeps the file open, so that XFS keeps its speculation, and
# goes on trying and complaining.
create_filler() {
    create_pod "$1" 'until [ -e /data/go ]; do sleep 1; done; exec 3>>'"$2"'
        while :; do dd if=/dev/zero bs=256k >&3; sleep 2; done' ".spec.nodeName = \"$GUEST\"
        | .spec.volumes = [{name: \"data\", emptyDir: {}}]
        | main.volumeMounts = [{name: \"data\", mountPath: \"/data\"}] | $3"
    wait_until shows "$1" 'any(.containers[]; .running) and all(.limits[]; .quota)'
    lab on-guest touch "/var/lib/kubelet/pods/$(uid_of "$1")/volumes/kubernetes.io~empty-dir/data/go"
    wait_until has_event "$1" WriteRefused
}

kubelets_figures() {
    kubectl get --raw "/api/v1/nodes/$GUEST/proxy/stats/summary" |
        jq -c --arg pod "$1" '.pods[] | select(.podRef.name == $pod)
            | {walked: (.volume[] | select(.name == "data").time), bytes: .["ephemeral-storage"].usedBytes}'
}

has_been_walked_enough() {
    kubelets_figures "$1" >>"$SCRATCH/figures"
    ! is_untouched "$1" || (($(jq -s 'map(.walked) | unique | length' "$SCRATCH/figures") > WALKS))
}

assert_sits_at_its_quota() {
    wait_until has_been_walked_enough "$1"
    holds_for 20 is_untouched "$1"
    jq -sr --arg pod "$1" '"# \($pod): the kubelet counted \(.[-1].bytes) bytes"' "$SCRATCH/figures"
    assert_between "$(kubelets_figures "$1" | jq .bytes)" $((44 * MiB)) $((48 * MiB))
}

test_a_full_empty_dir_is_left_alone() {
    create_filler volume /data/file '.spec.volumes[0].emptyDir.sizeLimit = "48Mi"'
    assert_sits_at_its_quota volume
}

test_a_full_layer_is_left_alone() {
    create_filler layer /tmp/file 'main.resources.limits["ephemeral-storage"] = "48Mi"'
    assert_sits_at_its_quota layer
}

run_side_by_side test_a_full_empty_dir_is_left_alone test_a_full_layer_is_left_alone
