#!/bin/bash
# The taint and the raised request, with the stock scheduler alone. The lab's node has a real disk;
# the others are made up. two_nodes/steering.sh has two real ones.
# shellcheck disable=SC2016 # jq filters have variables of their own
. "$(dirname "$0")/../lib/cluster.sh"
readonly KUBELET='{"nodeStatusUpdateFrequency":"1s"}'
use_lab --disk-size 2G --kubelet "$KUBELET"
. tests/cluster/images.sh
. tests/cluster/scheduling.sh

readonly TAINT=status-taint.cluster-autoscaler.kubernetes.io/plimsoll-disk FILLER=/var/filler
readonly CONTROLLER=(--namespace plimsoll deployment/plimsoll-controller)

is_tainted() {
    field "node/$1" "any(.spec.taints[]?; .key == \"$TAINT\")"
}

wait_for_taint() {
    wait_until prints "$2" is_tainted "$1"
}

controller_pods() {
    field pods '.items[].metadata.name' --namespace plimsoll --selector app.kubernetes.io/component=controller
}

# bytes_above_margin PERCENT: what must be written for the real disk to have that margin.
bytes_above_margin() {
    field "nsr/$NODE" ".status.filesystems[0] | $(($(stat -f -c '%a * %S' /var)))
        - .evictionThreshold.bytes - .capacityBytes * $1 / 100 | floor"
}

# admitted JQ_FILTER: the containers' requests as the API server would store them. In the filter,
# `scratch(SIZE)` adds an emptyDir, and `holding(NAME; REQUEST; LIMIT)` is a container.
admitted() {
    pod_json pod true '
        def scratch(size): .spec.volumes += [{name: "v\(.spec.volumes | length)", emptyDir: {sizeLimit: size}}];
        def storage(size): if size then {"ephemeral-storage": size} else {} end;
        def holding($name; request; limit):
            {$name, image: "none", resources: {requests: storage(request), limits: storage(limit)}};
        '"$1" | kubectl create --dry-run=server -f - -o json |
        jq -r '[.spec.containers[] | .resources.requests["ephemeral-storage"] // "-"] | join(" ")'
}

test_requests_are_raised_in_namespaces_that_ask() {
    local expected filter
    assert_equal "$(admitted 'scratch("1Gi")')" -
    kubectl label namespace "$NAMESPACE" plimsoll.dev/raise-requests=true
    wait_until prints 1Gi admitted 'scratch("1Gi")'
    while IFS=: read -r expected filter; do
        assert_equal "$(admitted "$filter")" "$expected" "$filter"
    done <<'CASES'
-:.
-:scratch("1Gi") | .spec.volumes[0].emptyDir.medium = "Memory"
1536Mi:scratch("1Gi") | scratch("0.5Gi") | .spec.volumes += [{name: "u", emptyDir: {}}, {name: "s", secret: {secretName: "s"}}]
500M:scratch("500M")
3Gi:scratch("1Gi") | main = holding("a"; "3Gi"; null)
2Gi:scratch("5Gi") | main = holding("a"; "1Gi"; "2Gi")
2Gi 3Gi 1Gi:scratch("6Gi") | .spec.containers = [holding("a"; "1Gi"; "2Gi"), holding("b", "c"; "1Gi"; "9Gi")]
0 1Gi:scratch("1Gi") | .spec.containers = [holding("a"; null; "0"), holding("b"; "1Mi"; "2Gi")]
-:scratch("10E")
- 100Mi:scratch("5Gi") | .spec.containers += [holding("proxy"; null; "100Mi")]
4Gi:scratch("5Gi") | .spec.initContainers = [holding("side"; "1Gi"; null) | .restartPolicy = "Always"]
2Gi:scratch("5Gi") | .spec.initContainers = [holding("init"; "1Gi"; "2Gi")]
CASES
    create_pod huge true '.spec.volumes = [{name: "v", emptyDir: {sizeLimit: "1Ti"}}]'
    wait_for_refusal huge 'Insufficient ephemeral-storage'
}

test_the_controller_may_change_only_its_own_taint() {
    local change as=(--as system:serviceaccount:plimsoll:plimsoll-controller --dry-run=server)
    patch_node() { kubectl patch "node/$NODE" "${as[@]}" --type merge --patch "$(jq -n "$1")"; }
    # kubectl reads a Node before it patches it.
    kubectl create clusterrole node-getter --verb get --resource nodes
    kubectl create clusterrolebinding node-getter --clusterrole node-getter --user "${as[1]}"
    defer kubectl delete clusterrole,clusterrolebinding node-getter
    is_denied() { [[ $(patch_node "$1" 2>&1) == *'nothing of a node but its own NoSchedule taint'* ]]; }
    wait_until patch_node ".spec.taints = [{key: \"$TAINT\", effect: \"NoSchedule\"}]"
    for change in '.spec.unschedulable = true' '.spec.taints = [{key: "other", effect: "NoSchedule"}]' \
        '.metadata.labels.a = "b"' ".spec.taints = [{key: \"$TAINT\", effect: \"NoExecute\"}]"; do
        wait_until is_denied "$change"
    done
}

test_an_agent_may_only_lift_the_taint_of_its_own_node() {
    local change token
    token=$(kubectl create token plimsoll-agent --namespace plimsoll --bound-object-kind Pod \
        --bound-object-name "$(agent_pod)")
    patch_node() {
        curl --silent --show-error --cacert "$PKI/ca.crt" --oauth2-bearer "$token" --request PATCH \
            --header 'Content-Type: application/merge-patch+json' --data "$(jq -n "$2")" \
            "https://10.96.0.1/api/v1/nodes/$1?dryRun=All" | jq -r '.message // "allowed"'
    }
    kubectl taint node "$NODE" kept:PreferNoSchedule
    defer kubectl taint node "$NODE" kept-
    assert_equal "$(patch_node "$NODE" '{}')" allowed
    assert_contains "$(patch_node spare '{}')" "may not change an object of node 'spare'"
    for change in '.spec.taints = []' '.spec.unschedulable = true' '.metadata.labels.a = "b"' \
        '.metadata.labels = null' '.metadata.finalizers = ["example.com/a"]' \
        ".spec.taints = [{key: \"kept\", effect: \"PreferNoSchedule\"}, {key: \"$TAINT\", effect: \"NoSchedule\"}]"; do
        assert_contains "$(patch_node "$NODE" "$change")" "except to lift Plimsoll's taint"
    done
}

test_a_filled_disk_takes_no_pods_until_it_is_freed() {
    defer rm -f "$FILLER"
    fallocate --length "$(bytes_above_margin 1)" "$FILLER"
    wait_for_taint "$NODE" true
    create_pod ordinary 'sleep 1000' ".spec.nodeSelector[\"kubernetes.io/hostname\"] = \"$NODE\""
    wait_for_refusal ordinary 'untolerated taint'
    wait_for_field events 'any(.items[]; .reason == "DiskTainted")' true --namespace default

    rm "$FILLER"
    wait_for_taint "$NODE" false
    wait_for_phase ordinary Running
}

test_a_disk_full_of_unused_images_is_left_alone() {
    local image=localhost/ballast:lab
    load_ballast ballast 100
    age_images "$KUBELET" 200

    defer rm -f "$FILLER"
    fallocate --length "$(bytes_above_margin 1)" "$FILLER"
    wait_for_field "nsr/$NODE" '.status.filesystems[0]
        | (.availableBytes - .evictionThreshold.bytes) / .capacityBytes < 0.02' true
    holds_for 4 prints false is_tainted "$NODE"

    create_pod user '' "main.image = \"$image\" | main.command = [\"busybox\", \"sleep\", \"1000\"]"
    wait_for_taint "$NODE" true
    rm "$FILLER"
    wait_for_taint "$NODE" false
    ctr --namespace k8s.io images label "$image" io.cri-containerd.pinned=pinned # for the later cases
}

# Its replicas die where they stand, and no node takes their replacements.
test_the_agent_lifts_the_taint_of_a_dead_controller() {
    local pod renewed
    defer rm -f "$FILLER"
    fallocate --length "$(bytes_above_margin 1)" "$FILLER"
    wait_for_taint "$NODE" true
    kubectl taint node "$NODE" kept:NoSchedule
    defer kubectl taint node "$NODE" kept-
    for pod in $(controller_pods); do
        crash_pod "$pod"
    done
    wait_for_field "node/$NODE" '[.spec.taints[].key]' '["kept"]'
    renewed=$(field lease/plimsoll-controller .spec.renewTime --namespace plimsoll)
    assert test "$EPOCHSECONDS" -ge "$(date --date "$renewed 45 seconds" +%s)"
    wait_for_field events 'any(.items[].message | values; contains("no controller"))' true --namespace default
}

fill_spare_node() {
    publish_report spare 1
    wait_for_taint spare true
}

leader() {
    field lease/plimsoll-controller '.spec.holderIdentity | split("_")[0]' --namespace plimsoll
}

# At this margin a taint is kept, but one that was lifted would not come back.
test_a_leader_that_stops_hands_its_taints_over() {
    kubectl rollout status "${CONTROLLER[@]}"
    fill_spare_node
    publish_report spare 7
    kubectl delete pod "$(leader)" --namespace plimsoll
    assert_equal "$(is_tainted spare)" true
    publish_report spare 50
    wait_for_taint spare false
    wait_for_field pods '[.items[].status.phase]' '["Running","Running"]' \
        --namespace plimsoll --selector app.kubernetes.io/component=controller
}

test_no_failure_or_removal_leaves_a_taint() {
    fill_spare_node
    publish_report spare 1 '.status.expiresAt = (now + 2 | todate)'
    wait_for_taint spare false

    fill_spare_node
    crash_pod "$(leader)"
    publish_report spare 50
    wait_for_taint spare false

    fill_spare_node
    kubectl scale "${CONTROLLER[@]}" --replicas 0
    wait_until prints '' controller_pods
    assert_equal "$(is_tainted spare)" false

    # With no controller left to lift them, the chart's Job must.
    kubectl taint node spare "$TAINT:NoSchedule"
    wait_for_field "${CONTROLLER[2]}" .status.readyReplicas null --namespace plimsoll
    capture "$PLIMSOLL" doctor --cluster
    assert_contains "$stdout" 'node spare is tainted, and no controller runs'
    lab install
    assert_equal "$(is_tainted spare)" false

    lab install --set taint.enabled=true --set controller.replicas=0
    kubectl taint node spare "$TAINT:NoSchedule"
    helm uninstall plimsoll --namespace plimsoll
    assert_equal "$(field node/spare '[.spec.taints[].key]')" '["made-up"]'
    assert_lacks "$(kubectl get clusterroles,jobs,serviceaccounts -A -o name)" plimsoll
}

NAMESPACE=none create_node spare
kubectl taint node spare made-up:NoSchedule >/dev/null
lab install --set taint.enabled=true --set raiseRequests.enabled=true
wait_for_field "nsr/$NODE" '.status.filesystems[0].evictionThreshold.source' kubelet

run_side_by_side test_requests_are_raised_in_namespaces_that_ask test_the_controller_may_change_only_its_own_taint \
    test_an_agent_may_only_lift_the_taint_of_its_own_node
run_cases test_a_filled_disk_takes_no_pods_until_it_is_freed test_a_disk_full_of_unused_images_is_left_alone \
    test_a_leader_that_stops_hands_its_taints_over test_the_agent_lifts_the_taint_of_a_dead_controller \
    test_no_failure_or_removal_leaves_a_taint
