#!/bin/bash
# CSI volumes that the real kubelet mounts through csi_driver.py, as the report shows them.
. "$(dirname "$0")/../lib/cluster.sh"
use_lab --kubelet '{"nodeStatusUpdateFrequency":"1s"}'
lab install --set-json 'agent.reservedSlots={"life.test":2}' \
    --set-json 'agent.extraArgs=["--stuck-attachment-after=3s"]'

# Each case has a driver of its own, $DRIVER.
driver_field() {
    field "nsr/$NODE" ".status.csiDrivers[]? | select(.name == \"$DRIVER\") | $1"
}

# wait_for_driver JQ_FILTER EXPECTED
wait_for_driver() {
    wait_until prints "$2" driver_field "$1"
}

wait_for_volumes() {
    wait_for_driver '[.volumes[] | [.handle, .state, .problem // empty] | join(" ")] | join(",")' "$1"
}

run_driver() {
    lab spawn "$DRIVER" "$ROOT/tests/cluster/csi_driver.py" "$DRIVER" "$1" "$SCRATCH"
    wait_for_driver .registered true
}

stop_driver() {
    lab stop "$DRIVER"
    rm -f "/var/lib/kubelet/plugins_registry/$DRIVER.sock"
}

# start_driver NAME LIMIT [CSI_DRIVER_SPEC]
start_driver() {
    DRIVER=$1
    kubectl apply -f - <<<"{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: $1},
        spec: {${3:-}}}"
    defer stop_driver
    run_driver "$2"
}

# create_volume HANDLE [MODE]: a PersistentVolume and its claim, both of that name.
create_volume() {
    local common="storageClassName: '', accessModes: [ReadWriteOnce], volumeMode: ${2:-Filesystem}"
    kubectl create -f - <<<"{apiVersion: v1, kind: PersistentVolume, metadata: {name: $1},
        spec: {$common, capacity: {storage: 1Mi}, csi: {driver: $DRIVER, volumeHandle: $1}}}"
    kubectl create -f - <<<"{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: $1},
        spec: {$common, volumeName: $1, resources: {requests: {storage: 1Mi}}}}"
}

# create_user POD CLAIM [JQ_FILTER]
create_user() {
    create_pod "$1" 'exec sleep 1d' "
        .spec.volumes = [{name: \"v\", persistentVolumeClaim: {claimName: \"$2\"}}]
        | main.volumeMounts = [{name: \"v\", mountPath: \"/v\"}] | ${3:-.}"
}

attachment_of() {
    field volumeattachments \
        ".items[] | select(.spec.source.persistentVolumeName == \"$1\") | .metadata.name" | grep .
}

# Does an attacher's work, without its finalizer.
attach() {
    wait_until attachment_of "$1"
    kubectl patch volumeattachment "$(attachment_of "$1")" --subresource status --type merge \
        --patch '{"status": {"attached": true}}'
}

set_finalizers() {
    kubectl patch volumeattachment "$(attachment_of "$1")" --type merge \
        --patch "{\"metadata\": {\"finalizers\": $2}}"
}

agent_start_time() {
    field "pod/$(agent_pod)" '.status.containerStatuses[0].state.running.startedAt // empty' \
        --namespace plimsoll | grep .
}

# Returns once the new agent has written a report.
restart_agent() {
    local started
    kubectl delete pod --namespace plimsoll "$(agent_pod)"
    wait_until agent_start_time
    started=$(agent_start_time)
    wait_for_field "nsr/$NODE" ".status.observedAt >= \"${started%Z}\"" true
}

test_a_volume_holds_one_slot_in_each_state() {
    start_driver life.test 5
    assert_equal "$(driver_field '[.limit, .reservedSlots, .usedSlots, .freeSlots]')" '[5,2,0,3]'

    touch "$SCRATCH/life.hold"
    create_volume life
    create_user first life
    create_user second life
    wait_for_volumes 'life attaching'
    attach life
    set_finalizers life '["plimsoll.test/hold"]'
    wait_for_volumes 'life attached'
    rm "$SCRATCH/life.hold"
    wait_for_phase first Running
    wait_for_phase second Running
    wait_for_volumes 'life mounted'
    assert_equal "$(driver_field '[.usedSlots, .freeSlots, .volumes[0].persistentVolume]')" '[1,2,"life"]'

    kubectl delete pod first second
    wait_for_volumes 'life detaching AttachedWithoutPod'
    wait_for_field "node/$NODE" '[.status | .volumesInUse[]?, .volumesAttached[]?.name]
        | any(contains("life.test"))' false
    assert_equal "$(driver_field '[.usedSlots, .freeSlots]')" '[1,2]'

    # The stored report is now the only place on the node that names the volume.
    restart_agent
    assert_equal "$(driver_field '[.usedSlots, .volumes[0].state]')" '[1,"detaching"]'

    set_finalizers life null
    wait_for_driver '[.usedSlots, .freeSlots, .volumes]' '[0,3,[]]'
}

test_a_failed_attach_leaves_no_slot_until_a_detach() {
    start_driver full.test 25
    create_volume held
    create_volume refused
    create_user holder held
    create_user latecomer refused
    attach held
    wait_until attachment_of refused
    kubectl patch volumeattachment "$(attachment_of refused)" --subresource status --type merge --patch \
        "$(jq -n '.status.attachError = {time: (now | todate), message: "rpc error: code = ResourceExhausted desc = full"}')"
    wait_for_driver '[.freeSlots, has("attachRefusedAt")]' '[0,true]'

    kubectl delete pod latecomer
    wait_for_volumes 'held mounted'
    assert_equal "$(driver_field .freeSlots)" 0
    kubectl delete pod holder
    wait_for_driver '[.freeSlots, has("attachRefusedAt")]' '[25,false]'
}

test_a_block_volume_is_seen() {
    local device
    truncate --size 1M "$SCRATCH/disk"
    device=$(losetup --find --show "$SCRATCH/disk")
    defer losetup --detach "$device"
    ln -s "$device" "$SCRATCH/block.device"
    start_driver block.test 3
    # The kubelet holds a loop device of its own until the pod is gone.
    defer kubectl delete pod user --ignore-not-found --timeout 60s

    create_volume block Block
    create_user user block 'del(main.volumeMounts) | main.volumeDevices = [{name: "v", devicePath: "/d"}]'
    attach block
    wait_for_phase user Running
    wait_for_volumes 'block mounted'
    kubectl delete pod user
    wait_for_volumes ''
}

test_a_mount_that_lost_its_attachment_is_flagged() {
    start_driver lost.test 3
    create_volume lost
    create_user user lost
    attach lost
    wait_for_phase user Running
    wait_for_volumes 'lost mounted'

    lab stop controller-manager # which could make a new one
    defer lab start controller-manager
    kubectl delete volumeattachment "$(attachment_of lost)"
    # A settled volume is looked up only every few minutes, unless it changes. A forced detach does
    # this to the Node.
    kubectl patch "node/$NODE" --subresource status --type json --patch "$(field "node/$NODE" '
        .status.volumesAttached | map(.name | contains("lost.test")) | index(true)
        | [{op: "remove", path: "/status/volumesAttached/\(.)"}]')"
    wait_for_volumes 'lost mounted MountedWithoutAttachment'
}

test_a_driver_that_never_attaches_counts_claims_but_not_inline_volumes() {
    start_driver plain.test 0 'attachRequired: false, volumeLifecycleModes: [Persistent, Ephemeral]'
    create_volume plain
    create_user user plain '.spec.volumes += [{name: "i", csi: {driver: "plain.test"}}]
        | main.volumeMounts += [{name: "i", mountPath: "/i"}]'
    wait_for_phase user Running
    wait_for_volumes 'plain mounted'
    holds_for 2 prints '[true,null,1,null]' driver_field '[.unlimited, .limit, .usedSlots, .volumes[0].problem]'
    kubectl delete pod user
    wait_for_volumes ''
}

test_a_restarting_driver_keeps_its_limit() {
    local summary='[.registered, .limit, .freeSlots, has("limitLastSeenAt")]'
    start_driver restart.test 7
    stop_driver
    wait_for_driver "$summary" '[false,7,7,true]'
    restart_agent
    assert_equal "$(driver_field "$summary")" '[false,7,7,true]'
    run_driver 9
    wait_for_driver "$summary" '[true,9,9,false]'
}

run_side_by_side test_a_volume_holds_one_slot_in_each_state test_a_block_volume_is_seen \
    test_a_failed_attach_leaves_no_slot_until_a_detach \
    test_a_driver_that_never_attaches_counts_claims_but_not_inline_volumes
run_cases test_a_restarting_driver_keeps_its_limit test_a_mount_that_lost_its_attachment_is_flagged
