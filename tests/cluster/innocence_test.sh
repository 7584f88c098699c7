#!/bin/bash
# Pods that are within their limits, exempt or only observed are left alone.
. "$(dirname "$0")/../lib/cluster.sh"
. tests/cluster/visibility.sh
use_lab --kubelet "$SLOW_KUBELET"
lab install

test_a_volume_at_exactly_its_limit() {
    # The directory takes a block of its own. A larger file might need one for its extents.
    create_hog full "head -c 16384 /dev/zero >/data/big; touch /progress/full
        $(await more); echo >/data/one-more; sleep 600" "$(sized 20Ki)"
    wait_until test -e "$SCRATCH/full/full"
    assert_untouched full
    signal full more
    assert_evicted full emptyDir
    assert_json "$record" '.used == .limit + 4096'
}

test_an_init_container_and_the_app_each_get_the_limit() {
    create_hog phases 'hog /tmp/big 600' 'main |= limit("1Gi")
        | .spec.initContainers = [container("setup"; "hog -x /tmp/big 600") | limit("1Gi")]'
    wait_for_written phases 600
    assert_untouched phases
}

test_a_restart_gets_a_fresh_layer() {
    # shellcheck disable=SC2016
    create_hog again 'hog -x /tmp/big 40; [ $(wc -l </progress/starts) = 1 ] || sleep 600; exit 1' \
        'main |= limit("50Mi") | .spec.restartPolicy = "Always"'
    wait_until prints 2 starts again
    wait_for_field pod/again '.status.containerStatuses[0] | [.restartCount, .ready]' '[1,true]'
    holds_for 3 prints Running field pod/again .status.phase
    assert_equal "$(starts again)" 2
    refute has_event again Evicted
}

test_rewriting_the_same_space() {
    # shellcheck disable=SC2016
    create_hog churn 'for i in $(seq 20); do command hog -x /data/f 19; rm /data/f; done; hog /data/f 19' \
        "$(sized 20Mi)"
    wait_for_written churn 19
    assert_untouched churn
}

test_a_sub_path_counts_once() {
    create_hog twice 'hog /sub/big 30' "$(sized 50Mi)"' | main |= limit("50Mi")
        | main.volumeMounts = [{name: "data", mountPath: "/sub", subPath: "part"}]'
    wait_for_written twice 30
    assert_untouched twice
}

test_memory_host_paths_and_image_volumes_are_not_enforced() {
    create_hog elsewhere 'hog -x /ram/big 30; hog -x /progress/big 30; hog /volume/big 31' \
        'empty_dir("ram"; {medium: "Memory"}) | main |= limit("10Mi") | main.image = "'"$VOLUME_IMAGE"'"'
    wait_for_written elsewhere 31
    assert_untouched elsewhere
    wait_for_field "nodestoragereport/$NODE" \
        '.status.largestConsumers[] | select(.name == "elsewhere") | .usedBytes / 1048576 | floor' 31
}

# A tmpfs of 50M is rounded up to whole pages, so when it is full it holds more than that.
test_a_full_memory_volume() {
    create_hog shm 'hog -x /ram/big 100; touch /progress/refused; sleep 600' \
        'empty_dir("ram"; {medium: "Memory", sizeLimit: "50M"})'
    wait_until test -e "$SCRATCH/shm/refused"
    assert_left_alone shm '.mode == "enforce" and .state == "warning" and (.limits[0] | .used > .limit)'
}

test_a_critical_pod() {
    create_hog critical 'sleep 2; hog /data/big 40' \
        "$(sized 10Mi)"' | .spec.priorityClassName = "system-cluster-critical"'
    wait_for_written critical 40
    assert_left_alone critical '.mode == "exempt"'
}

test_a_static_pod() {
    local manifest=/var/lib/kubelet/static-pods/$NAMESPACE.json
    mkdir -p "$SCRATCH/static" "${manifest%/*}"
    defer rm "$manifest"
    pod_json static "$(await go); hog -x -p /progress/written /data/big 40; $(await end)" '
        .metadata.namespace = "'"$NAMESPACE"'"
        | .spec.volumes = [{name: "data", emptyDir: {sizeLimit: "10Mi"}},
                           {name: "progress", hostPath: {path: "'"$SCRATCH"'/static"}}]
        | main.volumeMounts = [.spec.volumes[] | {name, mountPath: "/\(.name)"}]' >"$SCRATCH/pod.json"
    cp "$SCRATCH/pod.json" "$manifest"
    wait_for_phase "static-$NODE" Running
    signal static go
    wait_for_written static 40
    assert_left_alone "static-$NODE" '.mode == "exempt"'
    wait_for_field "nodestoragereport/$NODE" \
        ".status.largestConsumers[] | select(.name == \"static-$NODE\") | .usedBytes / 1048576 | floor" 40

    # Whoever may create pods may create a second mirror of it. The kubelet deletes that at once.
    pod_json twin true '.spec.nodeName = "'"$NODE"'" | .metadata += {finalizers: ["plimsoll.dev/test"],
        annotations: '"$(pod_field "static-$NODE" .metadata.annotations)"'}' | kubectl create -f -
    defer kubectl patch pod/twin --type merge --patch '{"metadata":{"finalizers":null}}'
    wait_until shows twin '.containers[0].running'
    signal static end
    wait_until shows twin '.containers[0].running | not'
}

test_a_copied_eviction_mark() {
    create_hog copy 'sleep 600' '.metadata.annotations["plimsoll.dev/eviction"] =
        ({uid: "another", time: "2026-01-01T00:00:00Z", cause: "pod"} | tojson)'
    wait_for_phase copy Running
    # The API server refuses a status that was meant for an earlier pod of this name.
    refute kubectl patch pod/copy --subresource status \
        --patch '{"metadata":{"uid":"another"},"status":{"phase":"Failed"}}'
    holds_for 3 prints Running field pod/copy .status.phase
}

test_one_warning_with_the_time_until_full() {
    create_hog rising 'hog -x -r 4 /data/a 18; rm /data/a; hog /data/b 19' "$(sized 20Mi)"
    wait_for_written rising 19
    assert_untouched rising
    assert_json "$(events rising EphemeralStorageNearLimit)" 'length == 1 and
        (.[0].note | test("^EmptyDir volume data uses 1.* of its limit of 20Mi. At .* it is full in"))'
}

# explains POD TEXT
explains() {
    [[ $("$PLIMSOLL" explain "$1") == *"$2"* ]]
}

test_observe_by_namespace_and_then_enforce() {
    label_namespace plimsoll.dev/mode=observe
    create_hog watched "hog -x /data/big 12; $(await more); hog /data/more 40" \
        "$(sized 10Mi)"' | .metadata.labels["plimsoll.dev/mode"] = "observe"'
    assert_json "$(record watched WouldEvict)" '.outcome == "observed" and .largestFiles[0].path == "big"'
    signal watched more
    wait_for_written watched 40
    wait_until prints true field "nodestoragereport/$NODE" \
        "any(.status.evictions[]; .namespace == \"$NAMESPACE\" and .used > 52 * $MiB and .count == null)"
    wait_until explains watched 'It had reached 52'
    assert_contains "$(events watched WouldEvict)" 'The pod held 52'
    assert_left_alone watched '.mode == "observe"'
    label_namespace plimsoll.dev/mode=enforce
    assert_evicted watched emptyDir
}

test_observe_records_a_burst_that_is_over() {
    label_namespace plimsoll.dev/mode=observe
    create_hog burst "$(await go); hog -x -u /data/burst 39; sleep 600" "$(sized 10Mi)"
    wait_until shows burst '.mode == "observe" and .containers[0].running'
    # Frozen, the agent sees nothing of the burst but what the coarse gear's probes kept.
    freeze_agent
    signal burst go
    wait_for_written burst 39
    wait_until is_stopped burst
    thaw_agent
    assert_json "$(record burst WouldEvict)" '.used > 20 * 1048576 and .parts[0].bytes < 1048576'
    assert_matches "$(events burst WouldEvict | jq -r '.[].note')" 'The pod held [23][0-9][.0-9]*Mi'

    label_namespace plimsoll.dev/mode=enforce
    wait_until shows burst '.mode == "enforce"'
    assert_untouched burst
}

test_a_frozen_agent_does_not_charge_the_app_for_its_init_container() {
    create_hog phases 'hog /data/big 45' 'empty_dir("data"; {}) | main |= limit("49Mi")
        | .spec.initContainers = [
            (container("sidecar"; "sleep 600") | limit("1Mi") | .restartPolicy = "Always"),
            (container("setup"; "hog -x /tmp/big 45; '"$(await go)"'") | limit("49Mi"))]'
    wait_until has_event phases EphemeralStorageNearLimit
    freeze_agent
    signal phases go
    wait_for_written phases 45
    thaw_agent
    assert_untouched phases
}

test_observe_by_node_lifts_the_fence() {
    label_namespace plimsoll.dev/mode=enforce
    create_hog watched "$(await go); hog /data/big 40" "$(sized 10Mi)"
    wait_for_phase watched Running
    kubectl label node "$NODE" plimsoll.dev/mode=observe
    wait_until agent_said "the mode is observe"
    signal watched go
    wait_for_written watched 40
    assert_left_alone watched '.mode == "observe"'
    kubectl label node "$NODE" plimsoll.dev/mode-
    assert_evicted watched emptyDir
}

holds_nothing_of_a_pod() {
    ! find "/proc/$(agent_pid)/fd" -lname '/var/*' -o -lname '/run/containerd/*' | grep . &&
        ! grep -v -e "$(field "pod/$(agent_pod)" .metadata.uid -n plimsoll)" "/proc/$(agent_pid)/mountinfo" |
        grep -e /rootfs -e /kubelet/pods
}

test_the_agent_keeps_no_disk() {
    wait_until holds_nothing_of_a_pod
}

run_side_by_side test_a_volume_at_exactly_its_limit \
    test_an_init_container_and_the_app_each_get_the_limit test_a_restart_gets_a_fresh_layer \
    test_rewriting_the_same_space test_a_sub_path_counts_once \
    test_memory_host_paths_and_image_volumes_are_not_enforced test_a_critical_pod test_a_static_pod \
    test_a_copied_eviction_mark test_one_warning_with_the_time_until_full \
    test_observe_by_namespace_and_then_enforce test_a_full_memory_volume
run_cases test_observe_records_a_burst_that_is_over test_observe_by_node_lifts_the_fence \
    test_a_frozen_agent_does_not_charge_the_app_for_its_init_container test_the_agent_keeps_no_disk
