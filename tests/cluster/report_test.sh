#!/bin/bash
# The figures in the node's report, on two disks and with thresholds that are not the defaults.
# shellcheck disable=SC2016 # jq filters and pods' scripts have variables of their own
. "$(dirname "$0")/../lib/cluster.sh"
use_lab --image-disk ext4 --disk-size 4G --kubelet \
    '{"evictionHard":{"nodefs.available":"7%","nodefs.inodesFree":"4000","imagefs.available":"700Mi"}}'
lab install

readonly REPORT=nsr/$NODE

# figure ROLE JQ_FILTER
figure() {
    field "$REPORT" ".status.filesystems[]? | select(.roles | index(\"$1\")) | $2"
}

# wait_for_figure ROLE JQ_FILTER EXPECTED
wait_for_figure() {
    wait_until prints "$3" figure "$1" "$2"
}

equals_statfs() {
    local block_size blocks available inodes inodes_free
    read -r block_size blocks available inodes inodes_free < <(stat -f -c '%S %b %a %c %d' "$2")
    prints "[\"$(stat -c %Hd:%Ld "$2")\",$((blocks * block_size)),$((available * block_size)),$inodes,$inodes_free]" \
        figure "$1" '[.device, .capacityBytes, .availableBytes, .inodes, .inodesFree]'
}

# Changes a disk by enough for a new report, in which every figure is then that of a quiet disk.
reported_after_a_change() {
    if [[ -e $2/ballast ]]; then rm "$2/ballast"; else fallocate --length 64M "$2/ballast"; fi
    sync --file-system "$2"
    (WAIT_SECONDS=3 wait_until equals_statfs "$@")
}

test_figures_equal_statfs() {
    wait_until reported_after_a_change nodefs /var/lib/kubelet
    wait_until reported_after_a_change imagefs /var/lib/containerd

    assert_json "$(field "$REPORT" .)" --arg uid "$(field "node/$NODE" .metadata.uid)" '
        .metadata.ownerReferences[0].uid == $uid and (.status |
            .nodeUID == $uid and .meter == "bpf" and .isolation and .expiresAt > .observedAt
            and [.filesystems[].roles] == [["nodefs", "logs"], ["imagefs"]]
            and all(.filesystems[];
                .headroomBytes == .availableBytes - .evictionThreshold.bytes - .promisedBytes))'
    assert_matches "$(kubectl get nodestoragereports | tr -s ' ')" \
        "^NAME CAPACITY AVAILABLE PROMISED HEADROOM PODS VOLUMES METER OBSERVED.$NODE 3.[0-9]Gi .* bpf [0-9]+s$"
}

test_an_idle_node_stays_quiet() {
    # The window may hold the last write of the previous case, or else a heartbeat.
    capture timeout 8 kubectl get "$REPORT" --watch-only --no-headers
    assert_status 124
    assert_between "$(grep -c . <<<"$stdout")" 0 1 writes
}

test_a_pods_promises_and_writes_show_up() {
    local uid
    create_pod writer 'until [ -e /work/go ]; do sleep 0.2; done
        fallocate -l 100M /work/a; fallocate -l 60M /b; exec sleep 1d' '
        .spec.volumes = [{name: "work", emptyDir: {sizeLimit: "300Mi"}}]
        | main.volumeMounts = [{name: "work", mountPath: "/work"}]
        | main.resources.limits["ephemeral-storage"] = "500Mi"'
    uid=$(field pod/writer .metadata.uid)
    wait_for_field "$REPORT" "any(.status.includedPods[]; . == \"$uid\")" true
    wait_for_phase writer Running
    local mib="[.podBytes, .promisedBytes] | map(. / $MiB | round)"
    wait_for_figure nodefs "$mib" '[0,300]'

    touch "/var/lib/kubelet/pods/$uid/volumes/kubernetes.io~empty-dir/work/go"
    wait_for_figure nodefs "$mib" '[100,200]'
    wait_for_figure imagefs "$mib" '[60,140]'
    assert_equal "$(field "$REPORT" ".status.largestConsumers[0]
        | [.name, (.usedBytes / $MiB | round), .limitBytes / $MiB]")" '["writer",160,500]'
    assert_json "$(figure imagefs .)" '.growthBytesPerSecond > 0'

    kubectl delete pod writer
    wait_for_field "$REPORT" "any(.status.includedPods[]; . == \"$uid\")" false
    wait_for_figure nodefs "$mib" '[0,0]'
}

# The Event carries the record whole, so a field that the CRD lacks shows as a difference.
test_an_eviction_record_is_stored_whole() {
    local record
    create_pod greedy 'exec dd if=/dev/zero of="/work/<$(printf "\177\302\205\377")>" bs=1M count=30' '
        .spec.restartPolicy = "Always" | .spec.volumes = [{name: "work", emptyDir: {sizeLimit: "10Mi"}}]
        | main.volumeMounts = [{name: "work", mountPath: "/work"}]'
    wait_for_field events 'any(.items[]; .metadata.annotations["plimsoll.dev/record"])' true
    record=$(field events '.items[].metadata.annotations["plimsoll.dev/record"] // empty')
    wait_for_field "$REPORT" ".status.evictions[0] == $record" true
}

test_the_first_releases_report_is_still_accepted() {
    local stored=tests/unit/report/stored-v1alpha1.json
    kubectl create -f "$stored"
    defer kubectl delete -f "$stored"
    kubectl apply --server-side --subresource status --validate=strict -f "$stored"
    assert_json "$(field nsr/stored-node .status)" --slurpfile stored "$stored" '. == $stored[0].status'
}

kubelet_believes() {
    kubectl get --raw "/api/v1/nodes/$NODE/proxy/configz" |
        jq -c '.kubeletconfig.evictionHard | [.["nodefs.available"], .["imagefs.available"]]'
}

# restart_kubelet_with ARGUMENT...: under another name, as k3s and MicroK8s have it.
restart_kubelet_with() {
    ln -sf "$(command -v kubelet)" /run/lab/k3s
    lab spawn kubelet /run/lab/k3s --kubeconfig "$LAB_STATE/pki/kubelet.conf" --node-ip 10.200.0.1 "$@"
}

readonly THRESHOLD='.evictionThreshold | [.bytes, .inodes]' KUBELET_CONFIG=/var/lib/kubelet/config.yaml

test_thresholds_are_those_that_the_kubelet_runs_with() {
    defer restart_kubelet_with --config "$KUBELET_CONFIG"

    # The kubelet's own arithmetic for 7% shows in what it lets pods have.
    assert_equal "$(figure nodefs '[.capacityBytes - .evictionThreshold.bytes, .evictionThreshold.inodes]')" \
        "[$(field "node/$NODE" '.status.allocatable["ephemeral-storage"]'),4000]"
    assert_equal "$(figure imagefs "$THRESHOLD")" "[$((700 * MiB)),0]"
    assert_equal "$(figure nodefs .evictionThreshold.source)" kubelet

    sed 's/"nodefs.available": "7%"/&, "nodefs.available": "123Mi"/' "$KUBELET_CONFIG" >"$SCRATCH/repeated"
    restart_kubelet_with --config "$SCRATCH/repeated"
    wait_until prints '["123Mi","700Mi"]' kubelet_believes
    wait_for_figure nodefs "$THRESHOLD" "[$((123 * MiB)),4000]"

    # With no main file, it has no defaults.
    mkdir "$SCRATCH/drop-ins"
    jq '.evictionHard = {"imagefs.available": "200Mi"}' "$KUBELET_CONFIG" >"$SCRATCH/drop-ins/10.conf"
    restart_kubelet_with --config-dir "$SCRATCH/drop-ins"
    wait_until prints '[null,"200Mi"]' kubelet_believes
    wait_for_figure imagefs "$THRESHOLD" "[$((200 * MiB)),0]"
    assert_equal "$(figure nodefs "$THRESHOLD")" '[0,0]'
}

test_thresholds_that_cannot_be_known_are_not_guessed() {
    # As before Kubernetes 1.33.
    restart_kubelet_with --config "$KUBELET_CONFIG" --feature-gates KubeletFineGrainedAuthz=false
    lab install --set 'agent.evictionThresholds=nodefs.available<1Gi'
    wait_for_figure nodefs '.evictionThreshold | [.bytes, .source]' "[$GiB,\"--eviction-thresholds\"]"
    assert_equal "$(figure imagefs '.evictionThreshold | [.bytes, .source]')" '[0,"unknown"]'
    assert_equal "$(field "$REPORT" '.status.gaps | map(.kind)')" '["kubeletUnknown"]'
    assert_matches "$("$PLIMSOLL" doctor --cluster)" 'warn +gaps .*thresholds are not known.*1.33'

    lab install --set "agent.kubeletConfig=$KUBELET_CONFIG"
    wait_for_figure imagefs '.evictionThreshold | [.bytes, .source]' "[$((700 * MiB)),\"$KUBELET_CONFIG\"]"
    assert_equal "$(field "$REPORT" .status.gaps)" null
}

run_cases test_figures_equal_statfs
run_side_by_side test_an_idle_node_stays_quiet test_the_first_releases_report_is_still_accepted
run_cases test_a_pods_promises_and_writes_show_up test_an_eviction_record_is_stored_whole \
    test_thresholds_are_those_that_the_kubelet_runs_with test_thresholds_that_cannot_be_known_are_not_guessed
