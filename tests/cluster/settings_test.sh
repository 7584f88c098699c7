#!/bin/bash
# The operator's settings, on a node with XFS and a second disk for its images.
. "$(dirname "$0")/../lib/cluster.sh"
. tests/cluster/visibility.sh
use_lab --filesystem xfs --image-disk ext4 --kubelet "$SLOW_KUBELET"

test_an_empty_dir_on_xfs() {
    create_hog hog 'sleep 2; hog /data/big 2000' "$(sized 100Mi)"
    assert_evicted hog emptyDir
    assert_fenced hog 100
}

test_xfs_preallocation_is_not_charged() {
    create_hog open 'hog /data/big 99' "$(sized 100Mi)"
    wait_for_written open 99
    assert_untouched open
}

test_a_layer_on_the_image_disk() {
    create_hog hog 'sleep 2; hog /tmp/big 2000' 'main |= limit("30Mi")
        | .spec.containers += [container("calm"; "sleep 600") | limit("1Gi")]'
    assert_evicted hog container
    assert_fenced hog 30
}

test_the_default_limit() {
    create_hog hog 'sleep 2; hog /tmp/big 2000'
    create_hog generous 'hog /tmp/big 60' 'main |= limit("100Mi")'
    assert_evicted hog pod
    assert_fenced hog 40
    wait_for_written generous 60
    assert_untouched generous
}

test_the_inode_limit() {
    # shellcheck disable=SC2016
    create_hog hog 'sleep 2; i=0; while :; do : >/data/$((i++)); done' 'empty_dir("data"; {})'
    assert_evicted hog inodes
    assert_json "$record" '.limit == 1000 and .used > 1000 and .used < 1500'
}

test_image_volumes_by_choice() {
    create_hog hog 'sleep 2; hog /volume/big 2000' "main |= limit(\"20Mi\") | main.image = \"$VOLUME_IMAGE\""
    assert_evicted hog pod
    assert_fenced hog 20
    assert_json "$record" '.parts[0].kind == "imageVolume"'
}

test_the_kubelets_figure_leaves_out_what_it_misses() {
    create_hog unseen 'hog -x /dev/termination-log 30; hog -u /data/big 31' \
        "$(sized 10Mi)"' | main |= limit("10Mi")'
    create_hog layer 'hog /tmp/big 30' 'main |= limit("10Mi")
        | .spec.containers += [container("calm"; "sleep 600") | limit("1Gi")]'
    wait_for_written unseen 31
    wait_for_written layer 30
    assert_untouched unseen
    assert_untouched layer
}

test_the_kubelets_figure_is_enforced() {
    create_hog hog 'sleep 2; hog /data/big 2000' "$(sized 20Mi)"
    assert_evicted hog emptyDir
    assert_fenced hog 20
}

test_a_pod_with_too_many_files_is_walked_and_no_other() {
    create_hog calm 'hog /data/big 1' "$(sized 20Mi)"
    create_hog crowded "$(await go); cd /data; touch \$(seq 600); $(await more); hog -r 20 /data/big 2000" \
        "$(sized 20Mi)"
    wait_for_written calm 1
    signal crowded go
    wait_until shows crowded '.scopes[] | select(.kind == "emptyDir") | .meter == "walk" and .whyWalked and .inodes == 601'
    wait_for_field "nodestoragereport/$NODE" .status.meter mixed
    assert shows calm 'all(.scopes[]; .meter == "bpf")'
    signal crowded more
    assert_evicted crowded emptyDir
}

test_without_isolation_it_only_measures() {
    lab configure-kubelet '{"localStorageCapacityIsolation":false}'
    wait_until agent_said "the mode is off"
    assert_matches "$(field "node/$NODE" '.status.allocatable["ephemeral-storage"]')" '^[0-9]' "the stale allocatable"

    create_hog hog 'hog /data/big 40' "$(sized 10Mi)"
    wait_for_written hog 40
    wait_for_field "nodestoragereport/$NODE" \
        '.status | [.isolation, any(.largestConsumers[]?; .name == "hog" and .usedBytes > 40 * 1048576)]' '[false,true]'
    assert_left_alone hog '.mode == "off"'

    # Told to, it enforces, here with the walking meter and no capability for probes.
    lab install --set agent.enforceWithoutIsolation=true,agent.meter=walk
    assert_evicted hog emptyDir
    wait_for_field "nodestoragereport/$NODE" .status.meter walk
}

test_an_agent_that_cannot_see_the_node_says_so() {
    "$PLIMSOLL" agent --node-name "$NODE" --meter walk --kubelet-root /nowhere \
        --listen 127.0.0.1:9799 2>"$SCRATCH/log" &
    defer kill $!
    wait_until curl --silent --fail http://127.0.0.1:9799/healthz
    assert_contains "$(curl --silent http://127.0.0.1:9799/readyz)" "cannot read /nowhere/pods"
    assert_contains "$(<"$SCRATCH/log")" "no pod is measured or evicted"
}

lab install --set agent.defaultLimit=40Mi,agent.podInodeLimit=1000,agent.countImageVolumes=true
run_side_by_side test_an_empty_dir_on_xfs test_xfs_preallocation_is_not_charged \
    test_a_layer_on_the_image_disk test_the_default_limit test_the_inode_limit \
    test_image_volumes_by_choice

lab install --set agent.count=kubelet --set-json 'agent.extraArgs=["--max-pod-inodes=500"]'
run_side_by_side test_the_kubelets_figure_leaves_out_what_it_misses test_the_kubelets_figure_is_enforced \
    test_a_pod_with_too_many_files_is_walked_and_no_other

run_cases test_without_isolation_it_only_measures test_an_agent_that_cannot_see_the_node_says_so
