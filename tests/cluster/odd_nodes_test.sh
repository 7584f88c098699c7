#!/bin/bash
# A node that is not like the others: its layers lie on btrfs, it offers gVisor, and its runtime moves
# to a mount namespace of its own. What the agent cannot do there, it says.
. "$(dirname "$0")/../lib/cluster.sh"
. tests/cluster/visibility.sh
PATH=$(tests/lab/fetch-gvisor):$PATH
use_lab --image-disk btrfs --kubelet "$SLOW_KUBELET"
lab install

doctor_in_agent() {
    kubectl exec --namespace plimsoll "$(agent_pod)" -- plimsoll doctor -o json
}

test_doctor_passes_a_node_that_is_walked() {
    capture doctor_in_agent
    assert_status 0
    assert_json "$stdout" '[.checks[] | select(.status != "ok")]
        | length == 1 and (.[0] | .check == "layers" and (.found | test("btrfs.*found a write of 1Mi")))'
    assert_lacks "$stdout" --meter=walk
}

# As Docker in Docker has.
test_a_deleted_file_in_a_pods_own_overlay_is_listed() {
    create_hog nested 'cd /data; mkdir l u w m; mount -t overlay o -o lowerdir=l,upperdir=u,workdir=w m
        hog -u /data/m/gone 40' "$(sized 100Mi) | main.securityContext.privileged = true"
    wait_until shows nested ".unlinkedBytes >= 40 * $MiB"
    assert_matches "$("$PLIMSOLL" top nested --files)" 'nested +40Mi +emptyDir/data +yes +hog\([0-9]+\) +/data/m/gone'
}

reported_gaps() {
    field "nsr/$NODE" "[.status.gaps[]? | select(.namespace == \"$NAMESPACE\") | \"\(.kind) \(.pod): \(.cause)\"]"
}

has_gap() {
    reported_gaps | grep -E "$1"
}

# assert_gap KIND POD CAUSE_REGEX: the report, both doctors and the metrics all show it.
assert_gap() {
    wait_until has_gap "$1 $2: $3"
    capture doctor_in_agent
    assert_matches "$stdout" "pod $NAMESPACE/$2: $3"
    capture "$PLIMSOLL" doctor --cluster
    assert_matches "$stdout" "pod $NAMESPACE/$2: $3"
    assert_matches "$(ask_agent /metrics)" "plimsoll_gaps\{node=\"$NODE\",kind=\"$1\"\} [1-9]"
}

test_a_pod_that_asks_for_refusals_in_vain_is_told_and_evicted() {
    label_namespace plimsoll.dev/on-limit=refuse
    create_hog asking "$(await go); hog /big 11" 'main |= limit("10Mi")'
    assert_gap unrefused asking 'its writes cannot be refused: '
    wait_until has_event asking RefusalUnavailable
    assert_contains "$("$PLIMSOLL" explain asking)" 'but would be evicted instead'

    signal asking go
    assert_ended asking '.whyNotRefused and (.fenced | not)'
}

test_what_cannot_be_measured_or_stopped_is_not_silent() {
    kubectl --namespace plimsoll get daemonset/plimsoll-agent -o json |
        jq '.spec.template.spec.containers[0] |= (.args += ["--pod-logs-root=/var/tmp"]
            | .securityContext.capabilities.add -= ["KILL", "DAC_READ_SEARCH"])' | kubectl replace -f -
    kubectl --namespace plimsoll rollout status daemonset/plimsoll-agent
    create_pod other 'until [ -e /data/go ]; do sleep 0.2; done; hog /data/big 11' '
        .spec.terminationGracePeriodSeconds = 600 | .spec.securityContext.runAsUser = 1000
        | .spec.volumes = [{name: "data", emptyDir: {sizeLimit: "10Mi"}}]
        | main.volumeMounts = [{name: "data", mountPath: "/data"}]'
    assert_gap unmeasured other 'the logs of container main are not below /var/tmp'
    assert_contains "$(field "nsr/$NODE" .status.gaps)" 'lacks CAP_DAC_READ_SEARCH'

    touch "/var/lib/kubelet/pods/$(uid_of other)/volumes/kubernetes.io~empty-dir/data/go"
    if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
        # cgroup.kill needs no capability.
        wait_until is_cleaned_up "$(uid_of other)"
    else
        assert_gap unstoppable other 'cannot kill its processes.*not permitted'
        assert_status 1
        kill -KILL "$(pgrep --uid 1000 --exact hog)"
    fi
    wait_until prints '[]' reported_gaps
}

# As OpenShift's KUBENSMNT does with CRI-O.
hide_container_mounts() {
    local runtime kubelet
    mapfile -d '' runtime <"/proc/$(lab pid containerd)/cmdline"
    mapfile -d '' kubelet <"/proc/$(lab pid kubelet)/cmdline"
    lab stop kubelet
    lab spawn containerd unshare --mount --propagation slave sh -c 'mount --make-rshared / && exec "$@"' sh "${runtime[@]}"
    lab start containerd
    lab spawn kubelet nsenter --mount --target "$(lab pid containerd)" "${kubelet[@]}"
}

test_mounts_that_are_hidden_from_pid_1_are_found() {
    helm uninstall plimsoll --namespace plimsoll --wait --cascade foreground
    hide_container_mounts
    create_hog hog "$(await go); hog /big 40" 'main |= limit("20Mi")'
    wait_for_phase hog Running
    assert_lacks "$(</proc/1/mountinfo)" "$(pod_field hog '.status.containerStatuses[0].containerID | sub(".*/"; "")')"

    lab install --set-json 'agent.extraArgs=["--host-pid=1"]'
    assert_gap unstoppable hog "container main is not among the node's mounts"

    lab install
    wait_until prints '[]' reported_gaps
    assert_json "$(doctor_in_agent)" 'any(.checks[]; .check == "runtime" and .status == "ok")'
    signal hog go
    assert_ended hog '.parts[0].kind == "layer"'
}

readonly IN_GVISOR='.spec.runtimeClassName = "gvisor"'

has_no_processes() {
    ! has_processes "$(uid_of "$1")"
}

# Without gVisor's shim, containerd never hears of a sandbox's end. So these look at its processes,
# and come last.
test_a_gvisor_pod_meets_its_fence() {
    create_hog hog "$(await go); hog /data/big 500" "$(sized 20Mi) | $IN_GVISOR"
    wait_for_phase hog Running
    wait_until shows hog '.containers[0].running and any(.limits[]; .fence)'
    freeze_agent
    signal hog go
    wait_until has_no_processes hog
    assert_fenced hog 20
    thaw_agent
    wait_until has_event hog Evicted
}

# It stays short of the fence, so only the agent can stop it.
test_a_gvisor_pod_is_killed() {
    create_hog hog "dmesg >/progress/kernel; $(await go); hog /data/big 12" "$(sized 10Mi) | $IN_GVISOR"
    wait_for_phase hog Running
    signal hog go
    assert_json "$(record hog)" '.cause == "emptyDir" and (.fenced | not)'
    wait_until has_no_processes hog
    assert_contains "$(<"$SCRATCH/hog/kernel")" gVisor
}

test_a_gvisor_pods_layer_is_counted() {
    create_hog hog "$(await go); hog -r 20 /big 200" "main |= limit(\"20Mi\") | $IN_GVISOR"
    wait_for_phase hog Running
    signal hog go
    assert_json "$(record hog)" '.parts[0].kind == "layer"'
    wait_until has_no_processes hog
}

kubectl apply -f - >/dev/null <<<'{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass",
    "metadata": {"name": "gvisor"}, "handler": "runsc"}'
run_cases test_doctor_passes_a_node_that_is_walked test_a_deleted_file_in_a_pods_own_overlay_is_listed \
    test_a_pod_that_asks_for_refusals_in_vain_is_told_and_evicted \
    test_what_cannot_be_measured_or_stopped_is_not_silent test_mounts_that_are_hidden_from_pid_1_are_found \
    test_a_gvisor_pod_meets_its_fence
run_side_by_side test_a_gvisor_pod_is_killed test_a_gvisor_pods_layer_is_counted
