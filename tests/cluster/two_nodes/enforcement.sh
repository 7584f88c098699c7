# The main job on the guest. `make matrix` repeats it on other stacks, where POD_FILTER changes each
# pod and METER says how the node is expected to be measured.
# shellcheck disable=SC2016,SC2154

readonly METER=${METER:-bpf}

# create_on_guest NAME LIMIT SIZE_LIMIT SCRIPT [JQ_FILTER]: with an emptyDir at /data, and a grace
# period so long that only the agent stops it soon.
create_on_guest() {
    create_pod "$1" "$4" "$ON_GUEST | .spec.terminationGracePeriodSeconds = 600
        | .spec.volumes = [{name: \"data\", emptyDir: {sizeLimit: \"$3\"}}]
        | main.volumeMounts = [{name: \"data\", mountPath: \"/data\"}]
        | main.resources = {limits: {\"ephemeral-storage\": \"$2\"}, requests: {\"ephemeral-storage\": \"1Mi\"}}
        | ${POD_FILTER:-.} | ${5:-.}"
}

# hogs_on_guest NAME: the PIDs of those that write a file of that name.
hogs_on_guest() {
    lab on-guest sh -c "pgrep --full '^hog .*/$1 ' || true"
}

# assert_killed_on_guest POD JQ_TEST: of the agent's record. The pod's file has its name.
assert_killed_on_guest() {
    wait_until agents_record "$1"
    assert_json "$(agents_record "$1")" ".outcome == \"evicted\" and $2"
    wait_until prints '' hogs_on_guest "$1"
}

# A jq test of a record. Probes stop a writer near its limit of 30Mi; walks stop it some time after.
stopped_in_time() {
    local most=200
    [[ $METER != bpf ]] || most=$((30 + SLACK_MIB + 3))
    echo ".used > $((30 * MiB)) and .used < $(((most + 1) * MiB))"
}

test_the_guest_is_the_node_that_was_asked_for() {
    assert_json "$(field "node/$GUEST" .status.nodeInfo)" --arg kernel "${GUEST_KERNEL:-6.12}." \
        --arg runtime "containerd://${GUEST_CONTAINERD:-1.7}." --arg kubelet "v${GUEST_KUBELET:-1}." '
        (.kernelVersion | startswith($kernel)) and (.containerRuntimeVersion | startswith($runtime))
        and (.kubeletVersion | startswith($kubelet))'
    # The agent's own process shows the cgroup version, the driver, and the runtime's AppArmor label.
    assert_matches "$(lab on-guest sh -c 'cd "/proc/$(pgrep -f "^/usr/bin/plimsoll agent")" && cat cgroup attr/current')" \
        "^0::/kubepods.slice/.*cri-containerd-[0-9a-f]+.scope.*${GUEST_RUNTIME:-runc} \(unconfined\)"
    wait_for_field "nsr/$GUEST" .status.meter "$METER"
    # It has no XFS, and the agent must not blame something else.
    assert_matches "$(kubectl logs --namespace plimsoll "$(agent_pod "$GUEST")" | grep 'xfs is walked')" \
        'module is not loaded|too old'
}

test_an_empty_dir_flooder_is_stopped_on_the_guest() {
    create_on_guest volume 1Gi 30Mi 'hog /data/volume 200'
    assert_killed_on_guest volume ".cause == \"emptyDir\" and $(stopped_in_time)"
}

test_a_layer_flooder_is_stopped_on_the_guest() {
    create_on_guest layer 30Mi 1Gi 'hog /tmp/layer 200'
    assert_killed_on_guest layer ".parts[0].kind == \"layer\" and $(stopped_in_time)"
}

# Debian labels an unconfined container `runc` or `crun`, and abstractions/base takes no signal from
# those. The pod stays short of its fence, so that only the agent can stop it.
test_a_pod_with_its_own_apparmor_profile_is_killed() {
    lab on-guest apparmor_parser --replace <<<'include <tunables/global>
    profile guarded flags=(attach_disconnected) {
        include <abstractions/base>
        file,
    }'
    create_on_guest filler 1Gi 5Mi 'hog /data/filler 6' \
        'main.securityContext.appArmorProfile = {type: "Localhost", localhostProfile: "guarded"}'
    if [[ ${GUEST_KERNEL:-} == 5.10 ]]; then
        # It has no cgroup.kill.
        wait_for_field "nsr/$GUEST" 'any(.status.gaps[]?; .kind == "unstoppable" and .pod == "filler")' true
        lab on-guest kill -KILL "$(hogs_on_guest filler)"
    fi
    assert_killed_on_guest filler '.cause == "emptyDir" and (.fenced | not)'
}

test_the_guests_agent_knows_its_kubelet() {
    local source=kubelet gaps=null
    [[ ${GUEST_KUBELET:-} != 1.32 ]] || source=unknown gaps='["kubeletUnknown"]'
    wait_for_field "nsr/$GUEST" '.status | "\(.filesystems[0].evictionThreshold.source) \(.gaps | values |= map(.kind))"' \
        "$source $gaps"
    assert kubectl exec --namespace plimsoll "$(agent_pod "$GUEST")" -- plimsoll doctor
}

mebibytes_by_node() {
    "$PLIMSOLL" top -o json | jq -cS '.pods | map({(.node): (.scopes | map(select(.heldBytes >= 1048576)
        | {(.kind): (.heldBytes / 1048576 | floor)}) | add)}) | add'
}

test_top_shows_pods_within_their_limits_on_both_nodes() {
    create_on_guest far 50Mi 30Mi 'hog -x /data/a 20; hog -x /tmp/b 10; hog -x - 1; hog -u /data/gone 7'
    create_pod near 'hog /tmp/c 3' ".spec.nodeName = \"$NODE\""
    wait_until prints '{"guest-node":{"emptyDir":27,"layer":10,"logs":1},"lab-node":{"layer":3}}' mebibytes_by_node
    assert_matches "$("$PLIMSOLL" top --nodes)" "$GUEST.*$NODE|$NODE.*$GUEST"
    assert_matches "$("$PLIMSOLL" top far --files)" '7Mi +emptyDir/data +yes +hog'
    assert_untouched far
    assert_matches "$(hogs_on_guest gone)" '^[0-9]+$'
}

echo "# Linux $(field "node/$GUEST" '.status.nodeInfo | [.kernelVersion, "kubelet " + .kubeletVersion,
    .containerRuntimeVersion] | join(", ")'), ${GUEST_RUNTIME:-runc}${POD_FILTER:+, $POD_FILTER}"
# Few pods at a time, or containerd's own deadlines pass on a slow machine.
run_side_by_side test_the_guest_is_the_node_that_was_asked_for test_the_guests_agent_knows_its_kubelet \
    test_top_shows_pods_within_their_limits_on_both_nodes
run_side_by_side test_an_empty_dir_flooder_is_stopped_on_the_guest test_a_layer_flooder_is_stopped_on_the_guest
run_cases test_a_pod_with_its_own_apparmor_profile_is_killed
