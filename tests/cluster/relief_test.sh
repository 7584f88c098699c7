#!/bin/bash
# Relief before DiskPressure. The cases share a disk, so they run one after another.
. "$(dirname "$0")/../lib/cluster.sh"
. tests/cluster/eviction.sh
use_lab --disk-size 3G \
    --kubelet '{"evictionHard":{"nodefs.available":"1Gi","nodefs.inodesFree":"50%"}}'
lab install --set agent.relief.enabled=true,agent.relief.horizon=20m,agent.relief.interval=1s \
    --set agent.relief.validation=10s

readonly DATA='empty_dir("data"; {})'
readonly CHOSEN='chosen for relief'

assert_no_disk_pressure() {
    assert_json "$(field "node/$NODE" .status.conditions)" 'any(.type == "DiskPressure" and .status == "False")'
    assert_equal "$(field events '.items | length' -A --field-selector reason=EvictionThresholdMet)" 0
}

test_only_the_pod_that_fills_the_disk_goes() {
    local i
    kubectl create priorityclass "$NAMESPACE" --value 1000
    create_hog large 'fallocate -l 300M /data/big; hog /data/done 1' "$DATA"
    for i in {1..8}; do
        create_hog "calm-$i" 'while :; do date; date >>/data/log; sleep 1; done' "$DATA"
    done
    wait_for_written large 1
    kubectl wait --for condition=Ready pods --all --timeout 120s

    # The grace that it asks for ends once it has written the slack.
    create_hog hog 'hog -r 20 /data/big 3000' "$DATA | .spec.priorityClassName = \"$NAMESPACE\"
        | .metadata.annotations[\"plimsoll.dev/grace\"] = \"10m\""
    assert_evicted hog nodeBytes
    assert_contains "$(jq -r .message <<<"$record")" "The node was low on resource: ephemeral-storage. "
    assert_json "$(field pod/hog .status.conditions)" 'any(.type == "DisruptionTarget" and .status == "True")'
    assert_json "$(field pods '.items | map(.status.phase)')" 'map(select(. == "Running")) | length == 9'
    assert_no_disk_pressure
}

test_nobody_goes_when_the_node_itself_is_writing() {
    create_hog writer "$(await go); hog -r 1 /data/big 3000" "$DATA"
    wait_for_phase writer Running
    build/tools/hog -r 15 /var/lib/outside-any-pod 600 &
    defer rm /var/lib/outside-any-pod
    defer kill -KILL $!
    signal writer go
    holds_for 12 is_untouched writer
    refute agent_said "pod $NAMESPACE/writer: $CHOSEN"
}

test_nobody_goes_when_a_limit_comes_before_the_threshold() {
    create_hog bounded 'hog -r 20 /data/big 120' "$(sized 150Mi)"
    wait_for_written bounded 120
    refute agent_said "pod $NAMESPACE/bounded: $CHOSEN"
}

test_it_decides_again_after_the_wait() {
    create_hog hog "hog -r 5 /data/big 3000 & $(await free); kill -9 \$(pidof hog); rm /data/big; sleep 600" "$DATA"
    wait_for_agent hog "$CHOSEN"
    signal hog free
    wait_for_agent hog spared
    assert_left_alone hog '.mode == "enforce"'

    create_hog twin 'hog -r 5 /data/big 3000' "$DATA"
    wait_for_agent twin "$CHOSEN"
    kubectl delete pod/twin --force --grace-period 0
    create_hog twin 'sleep 600' "$DATA"

    create_hog guarded 'hog -r 5 /data/big 3000' "$DATA"' | .metadata.labels.app = "guarded"'
    wait_for_agent guarded "$CHOSEN"
    create_budget all 1
    wait_for_agent guarded spared
    assert_left_alone guarded '.mode == "enforce"'
    kubectl delete poddisruptionbudget all
    assert_evicted guarded nodeBytes
    assert is_untouched hog
    assert is_untouched twin
    assert_no_disk_pressure
}

test_inodes() {
    # shellcheck disable=SC2016
    create_hog hog 'while :; do mkdir /data/$((++i)); cd /data/$i; touch $(seq 1000); sleep 1; done' "$DATA"
    assert_evicted hog nodeInodes
    assert_contains "$(jq -r .message <<<"$record")" "The node was low on resource: inodes. "
    assert_no_disk_pressure
}

run_cases test_only_the_pod_that_fills_the_disk_goes test_nobody_goes_when_the_node_itself_is_writing \
    test_nobody_goes_when_a_limit_comes_before_the_threshold test_it_decides_again_after_the_wait \
    test_inodes
