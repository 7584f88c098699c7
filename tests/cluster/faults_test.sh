#!/bin/bash
# Evictions finish, and no other pod is harmed, whatever fails around them.
. "$(dirname "$0")/../lib/cluster.sh"
. tests/cluster/eviction.sh
use_lab --disk-size 2G --kubelet '{"volumeStatsAggPeriod":"1h","evictionHard":{"nodefs.available":"0%"}}'
lab install

# A neighbour that keeps filling its volume to 95% and emptying it.
start_neighbour() {
    create_hog neighbour 'while :; do hog -x -r 20 /data/f 19; rm /data/f; done' "$(sized 20Mi)"
}

wait_for_all() {
    kubectl wait --for condition=Ready "${@/#/pod/}" --timeout 120s
}

# The state that an agent leaves when it dies after its first request.
mark_as_evicted() {
    kubectl patch "pod/$1" --subresource status --patch "$(jq -n --arg uid "$(uid_of "$1")" '
        {metadata: {annotations: {"plimsoll.dev/eviction":
             {$uid, time: now | todate, cause: "emptyDir", message: "Too much. "} | tojson}},
         status: {conditions: [{type: "plimsoll.dev/Evicted", status: "True", message: "Too much. "}]}}')"
}

test_a_successor_finishes_each_step() {
    local pod agent apiserver
    start_neighbour
    create_hog unseen "$(await go); hog -u /data/unseen 24" "$(sized 20Mi)"
    create_hog rechecking "$(await go); hog /data/rechecking 24" "$(sized 20Mi)"
    # It restarts while no agent runs, and must leave the successor some disk to start on.
    create_hog requesting "$(await go); hog /data/requesting 100" \
        "$(sized 20Mi)"' | .spec.restartPolicy = "Always"'
    create_hog holding 'hog /data/holding 1' "$(sized 20Mi)"
    wait_for_all neighbour unseen rechecking requesting holding
    agent=$(agent_pid) apiserver=$(lab pid apiserver)

    defer kill -CONT "$apiserver"
    kill -STOP "$apiserver"
    signal rechecking go
    signal requesting go
    wait_for_written rechecking 24
    wait_for_agent requesting "stopped at the fence"
    freeze_agent
    kill -CONT "$apiserver"
    signal unseen go
    mark_as_evicted holding
    wait_for_written unseen 24
    kill -KILL "$agent"

    for pod in rechecking requesting holding unseen; do
        assert_evicted "$pod" emptyDir
        wait_for_field "nodestoragereport/$NODE" \
            "[.status.evictions[] | select(.pod == \"$pod\")] | length" 1
    done
    assert_json "$record" '.unlinkedBytes == 24 * 1048576 and .largestFiles[0].holder.name == "hog"'
    assert is_untouched neighbour
}

test_the_fence_holds_without_the_api_server() {
    start_neighbour
    create_hog hog "$(await go); hog -u /data/hog 2000" "$(sized 20Mi)"
    create_hog restarting "$(await go); hog /data/restarting 2000" \
        "$(sized 20Mi)"' | .spec.restartPolicy = "Always"'
    create_hog flooder "$(await go); hog -r 8 - 2000" 'main |= limit("1Mi")'
    create_hog slight "$(await go); hog /data/slight 24" "$(sized 20Mi)"
    create_hog repentant "$(await go); hog -x /data/repentant 24; $(await free); rm /data/*; sleep 600" \
        "$(sized 20Mi)"
    create_hog hovering "$(await go); for i in \$(seq 40); do fallocate -l 24M /data/f; sleep 0.05
        rm /data/f; sleep 0.05; done; hog /data/hovering 1" "$(sized 20Mi)"
    wait_for_all neighbour hog restarting flooder slight repentant hovering

    local pod began restarting
    restarting=$(uid_of restarting)
    defer lab start apiserver
    lab stop apiserver
    began=$SECONDS
    for pod in hog restarting flooder slight repentant hovering; do
        signal "$pod" go
    done
    for pod in hog restarting flooder; do
        wait_for_agent "$pod" "stopped at the fence"
    done
    wait_for_agent repentant "not evicted yet"
    signal repentant free
    wait_for_agent repentant spared
    wait_until is_stopped hog
    assert_fenced hog 20
    wait_for_written hovering 1
    assert_between "$(agent_lines "pod $NAMESPACE/hovering: spared" | wc -l)" 0 $((SECONDS - began + 2)) \
        "times that its files were walked"
    wait_until refute pgrep --full '^hog .* - 2000'
    assert_logs_stopped flooder 1
    assert_between "$(du -sm "/var/lib/kubelet/pods/$restarting/volumes"/*empty-dir | cut -f 1)" 20 32 \
        "MiB in the volume of the pod that restarts"
    lab start apiserver

    assert_ended restarting '.fenced and .cause == "emptyDir"'
    assert_ended slight '(.fenced | not) and .cause == "emptyDir"'
    assert_ended hog '.fenced and .unlinkedBytes > 20 * 1048576'
    assert_ended flooder '.fenced and .parts[0].kind == "logs"'
    assert is_untouched repentant
    assert is_untouched neighbour
}

# The agent's retries are by then half a minute apart. A restarted kubelet has no such wait, nor
# does a pod that needs neither the scheduler nor a controller.
test_a_pod_that_starts_right_after_a_long_outage_is_fenced() {
    lab stop apiserver
    sleep 25
    lab start apiserver
    lab restart kubelet

    remove_namespace
    NAMESPACE+=-new
    kubectl create namespace "$NAMESPACE"
    kubectl config set-context --current --namespace "$NAMESPACE"
    kubectl create serviceaccount eager
    create_hog hog 'sleep 5; hog /data/hog 200' "$(sized 20Mi) | .spec +=
        {nodeName: \"$NODE\", serviceAccountName: \"eager\", automountServiceAccountToken: false}"
    assert_evicted hog emptyDir
    assert_fenced hog 20
}

test_the_kubelet_and_containerd_restart() {
    start_neighbour
    create_hog hog "$(await go); hog /data/hog 2000; sleep 600" \
        "$(sized 20Mi)"' | .spec.restartPolicy = "Always"'
    wait_for_all neighbour hog

    defer lab start kubelet
    defer lab start containerd
    lab stop kubelet
    lab stop containerd
    signal hog go
    wait_until has_event hog Evicted
    wait_until is_stopped hog
    lab start containerd
    lab start kubelet
    assert_evicted hog emptyDir
    assert_fenced hog 20
    assert_equal "$(starts hog)" 1

    create_hog later 'sleep 2; hog /tmp/big 2000' 'main |= limit("20Mi")'
    assert_evicted later pod
    assert_fenced later 20
    assert is_untouched neighbour
}

test_a_disk_that_is_completely_full() {
    label_namespace plimsoll.dev/mode=observe
    create_hog hog 'hog /data/hog 24' "$(sized 20Mi)"
    create_hog calm 'hog /data/calm 19' "$(sized 20Mi)"
    wait_for_all hog calm
    wait_for_written hog 24
    wait_for_written calm 19

    defer rm /var/lib/ballast
    fallocate --length $(($(df --block-size 1 --output=avail /var/lib | tail -n 1) - 8 * MiB)) /var/lib/ballast
    refute dd if=/dev/zero of=/var/lib/ballast bs=4k oflag=append conv=notrunc status=none
    label_namespace plimsoll.dev/mode=enforce
    assert_evicted hog emptyDir
    assert is_untouched calm
}

# Lets a stopped agent run in short steps until it is inside the tree that `hog -d` made.
step_into_scan() {
    local deadline=$((SECONDS + 120))
    until compgen -G "/proc/$1/fd/*/d/d" >/dev/null; do
        ((SECONDS < deadline)) || fail "the agent was never seen scanning"
        kill -CONT "$1"
        sleep 0.005
        kill -STOP "$1"
    done
}

# This comes last: the kubelet may never manage to remove such a tree.
test_odd_trees_and_a_kill_during_their_scan() {
    local agent held
    # Its 100,000 directories take 391 MiB.
    create_hog deep "cd /data; hog -x -d 100000 first 1; $(await go); hog -d 100000 second 8" "$(sized 395Mi)"
    create_hog links 'ln -s / /data/root; ln -s /var /data/var; ln -s ../../../../.. /data/up
        ln -s loop /data/loop; hog /data/links 9' "$(sized 10Mi)"
    create_hog slight "$(await go); hog /data/slight 24" "$(sized 20Mi)"
    wait_for_written deep 1
    wait_for_written links 9
    wait_for_all deep links slight

    agent=$(agent_pid)
    freeze_agent
    signal deep go
    wait_for_written deep 8
    held=$(du -sx --block-size 1 "/var/lib/kubelet/pods/$(uid_of deep)"/volumes/*empty-dir/data | cut -f 1)
    step_into_scan "$agent"
    signal slight go
    wait_for_written slight 24
    kill -KILL "$agent"

    assert_evicted slight emptyDir
    assert_json "$(record deep)" ".outcome == \"evicted\" and .used == $held"
    wait_until refute has_processes "$(uid_of deep)"
    assert_untouched links
}

run_cases test_a_successor_finishes_each_step test_the_fence_holds_without_the_api_server \
    test_a_pod_that_starts_right_after_a_long_outage_is_fenced test_the_kubelet_and_containerd_restart \
    test_a_disk_that_is_completely_full test_odd_trees_and_a_kill_during_their_scan
