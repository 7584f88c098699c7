# Failed writes in place of evictions. The guest's kernel has the hooks.
# shellcheck disable=SC2016,SC2154

readonly REFUSE='.metadata.annotations["plimsoll.dev/on-limit"] = "refuse"'
# The agent of a starved node may find a container after its first writes.
readonly ONCE_ARMED='until [ -e /data/go ]; do sleep 1; done'

start_once_armed() {
    wait_until shows "$1" "any(.containers[]; .running) and all(.limits[]; .$2) and all(.scopes[]; .state == \"exact\")"
    lab on-guest touch "/var/lib/kubelet/pods/$(uid_of "$1")/volumes/kubernetes.io~empty-dir/data/go"
}

logs_have() {
    [[ $(kubectl logs "$1") == *"$2"* ]]
}

test_a_refused_pod_lives_and_says_so() {
    create_on_guest store 40Mi 16Mi "$ONCE_ARMED"'
        for file in /data/a /tmp/b /data/c; do
            dd if=/dev/zero of=$file bs=256k count=200 2>&1 | grep -o "No space left"
            echo $(($(stat -c %s $file) >> 20))Mi; [ $file = /data/a ] && continue
            [ $file = /tmp/b ] && rm /data/a
        done; echo end; exec sleep 1d' "$REFUSE"' | .metadata.annotations["plimsoll.dev/errno"] = "ENOSPC"'
    start_once_armed store quota
    wait_until logs_have store end
    assert_equal "$(kubectl logs store | paste -s -d ' ')" \
        'No space left 15Mi No space left 21Mi No space left 15Mi end'

    wait_until has_event store WriteRefused
    assert_matches "$(events store WriteRefused | jq -r '.[].note')" \
        '^EmptyDir volume data uses .* of its limit of 16Mi. A call by dd .* failed with ENOSPC'
    assert_matches "$("$PLIMSOLL" top store -o wide)" refusing
    assert_matches "$("$PLIMSOLL" explain store)" 'fails with ENOSPC. 3 have so far'
    assert_matches "$(kubectl get --raw "/api/v1/namespaces/plimsoll/pods/$(agent_pod "$GUEST"):9745/proxy/metrics")" \
        'plimsoll_pod_refusals_total\{[^}]*pod="store"[^}]*\} 3'
    assert_untouched store
}

test_a_container_can_start_in_a_full_pod() {
    create_on_guest late 4Mi 1Gi 'echo started; exec sleep 1d' "$REFUSE"'
        | .spec.initContainers = [main | .name = "fill"
            | .command[2] = "'"$ONCE_ARMED"'; dd if=/dev/zero of=/data/full bs=4k || true"]
        | main.workingDir = "/directory" * 20'
    start_once_armed late quota
    wait_until logs_have late started
    assert has_event late WriteRefused
}

# The kubelet may look while the pod is between its limit and its fence.
either_record() {
    agents_record "$1" || events "$1" EvictedByKubelet | jq -er '.[].metadata.annotations["plimsoll.dev/record"]'
}

test_logs_that_pass_a_quota_are_named_in_the_record() {
    create_on_guest chatty 1Mi 1Gi 'hog - 10' "$REFUSE"
    wait_until either_record chatty
    assert_json "$(either_record chatty)" '.whyNotRefused | test("its logs")'
}

test_one_fallocate_never_reaches_the_nodes_disk() {
    create_on_guest greedy 1Ti 50Mi "$ONCE_ARMED; fallocate -l 100G /data/greedy"
    start_once_armed greedy fence
    assert_killed_on_guest greedy ".fenced and .callBytes == 100 * 1024 * $MiB and .totalBytes < $MiB"
    assert_contains "$("$PLIMSOLL" explain greedy)" 'One call asked for 100Gi more'
}

run_side_by_side test_a_refused_pod_lives_and_says_so test_logs_that_pass_a_quota_are_named_in_the_record \
    test_one_fallocate_never_reaches_the_nodes_disk test_a_container_can_start_in_a_full_pod
