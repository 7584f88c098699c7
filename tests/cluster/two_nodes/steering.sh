# The taint, with the stock scheduler and two real disks. The controller runs beside the control
# plane, which spares the guest a restart of its agent.
# shellcheck disable=SC2154

# create_preferring NAME NODE: the scheduler takes that node if it may.
create_preferring() {
    create_pod "$1" true ".spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution =
        [{weight: 100, preference: {matchFields: [{key: \"metadata.name\", operator: \"In\", values: [\"$2\"]}]}}]"
}

wait_for_disk_taint() {
    wait_for_field "node/$1" 'any(.spec.taints[]?; .key | endswith("/plimsoll-disk"))' "$2"
}

test_ordinary_pods_avoid_a_filled_node_and_come_back() {
    local filler
    lab spawn controller "$PLIMSOLL" controller --taint --kubeconfig "$LAB_STATE/pki/admin.conf"
    defer "$PLIMSOLL" controller --lift-taints
    defer lab stop controller
    wait_for_field "nsr/$GUEST" '.status.filesystems | length' 1
    filler=$(field "nsr/$GUEST" '.status.filesystems[0]
        | .availableBytes - .evictionThreshold.bytes - .capacityBytes / 50 | floor')
    defer lab on-guest rm -f /filler
    lab on-guest fallocate --length "$filler" /filler
    wait_for_disk_taint "$GUEST" true
    create_preferring while-full "$GUEST"
    wait_for_field pod/while-full .spec.nodeName "$NODE"

    lab on-guest rm /filler
    wait_for_disk_taint "$GUEST" false
    create_preferring once-freed "$GUEST"
    wait_for_field pod/once-freed .spec.nodeName "$GUEST"
}

run_cases test_ordinary_pods_avoid_a_filled_node_and_come_back
