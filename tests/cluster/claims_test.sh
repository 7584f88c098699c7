#!/bin/bash
# `plimsoll claims` against the real API server, scheduler and volume controller.
# shellcheck disable=SC2016 # jq filters and pods' scripts have variables of their own
. "$(dirname "$0")/../lib/cluster.sh"
use_lab

readonly PIN=volume.kubernetes.io/selected-node

kubectl apply -f - >/dev/null <<<'{"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass",
    "metadata": {"name": "late"}, "provisioner": "nobody.test",
    "volumeBindingMode": "WaitForFirstConsumer"}'

# create_claim NAME NODE [JQ_FILTER]. Waits for the volume controller's own write, which would
# otherwise look like a change during the grace period.
create_claim() {
    jq -n --arg name "$1" --arg node "$2" --arg pin "$PIN" '
        {apiVersion: "v1", kind: "PersistentVolumeClaim",
         metadata: {$name, annotations: (if $node == "" then {} else {($pin): $node} end)},
         spec: {storageClassName: "late", accessModes: ["ReadWriteOnce"],
                resources: {requests: {storage: "1Mi"}}}} | '"${3:-.}" | kubectl create -f -
    [[ -z $2 ]] || wait_for_field "pvc/$1" \
        '.metadata.annotations | has("volume.kubernetes.io/storage-provisioner")
            or has("pv.kubernetes.io/bind-completed")' true
}

# The volume is reserved from the start, or another claim of the class could take it.
create_bound_claim() {
    jq -n --arg name "$NAMESPACE" --arg claim "$1" '
        {apiVersion: "v1", kind: "PersistentVolume", metadata: {$name},
         spec: {storageClassName: "late", accessModes: ["ReadWriteOnce"],
                claimRef: {namespace: $name, name: $claim},
                capacity: {storage: "1Mi"}, csi: {driver: "nobody.test", volumeHandle: $name}}}' |
        kubectl create -f -
    create_claim "$1" "$2" ".spec.volumeName = \"$NAMESPACE\" | ${3:-.}"
}

pin_of() {
    field "pvc/$1" ".metadata.annotations[\"$PIN\"]"
}

states() {
    jq -r '[.claims[] | "\(.name)=\(.state)"] | sort | join(" ")'
}

test_lists_pinned_claims_and_names_the_stuck() {
    create_claim free ''
    create_claim waiting "$NODE"
    create_claim stuck gone-node '.metadata.labels.app = "a"'
    create_claim odd $'../x\e[2J?'
    create_claim path "$NODE/status"
    create_claim empty '' ".metadata.annotations[\"$PIN\"] = \"\""
    create_bound_claim bound gone-node

    assert_equal "$("$PLIMSOLL" claims -o json | states)" \
        "bound=Bound empty=Stuck odd=Stuck path=Stuck stuck=Stuck waiting=Waiting"
    assert_equal "$("$PLIMSOLL" claims -A -l app=a -o json | states)" stuck=Stuck

    capture "$PLIMSOLL" claims
    assert_status 0
    assert_matches "$stdout" "stuck +Stuck +gone-node \(gone\)"
    assert_lacks "$stdout" $'\e'
    assert_contains "$stderr" "4 stuck"
    assert_equal "$(pin_of stuck)" gone-node

    capture "$PLIMSOLL" claims -l 'a b c'
    assert_status 2
    assert_contains "$stderr" "unable to parse"
}

mounting() {
    echo ".spec.volumes = [{name: \"v\", persistentVolumeClaim: {claimName: \"$1\"}}]
        | main.volumeMounts = [{name: \"v\", mountPath: \"/v\"}]"
}

test_names_claims_that_hold_their_pods_back() {
    create_claim unseen ''
    create_claim cramped "$NODE"
    create_claim waiting "$NODE"
    create_pod direct true "$(mounting unseen) | .spec.nodeName = \"$NODE\""
    create_pod large true "$(mounting cramped) | main.resources.requests.cpu = \"1000\""
    create_pod small true "$(mounting waiting)"
    wait_for_field pod/large '.status.conditions[0].reason' Unschedulable

    capture "$PLIMSOLL" claims --repair --grace 0s -o json
    assert_status 0
    assert_equal "$(states <<<"$stdout")" "cramped=Blocked unseen=Blocked waiting=Waiting"
    assert_json "$stdout" '[.claims[].cause] == ["nodeName", "noFit", null]'
    assert_equal "$(pin_of cramped)" "$NODE"
    capture "$PLIMSOLL" claims
    assert_contains "$stderr" "cramped is blocked: it is pinned to node $NODE, where its pod no longer fits: Insufficient cpu"

    capture "$PLIMSOLL" fit --pod <(kubectl get pod/large -o yaml) -o json
    assert_json "$stdout" '[.stuckClaims[] | .name, .cause] == ["cramped", "noFit"]'
    capture "$PLIMSOLL" explain direct
    assert_contains "$stdout" 'Claim "unseen" holds the pod back: it waits for a scheduler'
    capture "$PLIMSOLL" explain large -o json
    assert_json "$stdout" '[.stuckClaims[] | .name, .cause] == ["cramped", "noFit"]'
}

# The scheduler may retry before its own cache has the change, and then waits for the next one.
is_pinned_again() {
    kubectl annotate --overwrite "pvc/$1" "nudge=$RANDOM" && prints "$NODE" pin_of "$1"
}

test_repair_unpins_only_the_stuck_and_frees_their_pods() {
    create_claim stuck gone-node '.metadata.annotations.note = "kept"'
    create_claim waiting "$NODE"
    create_bound_claim bound gone-node
    create_pod user true "$(mounting stuck)"
    wait_for_field pod/user '.status.conditions[0].reason' Unschedulable

    capture "$PLIMSOLL" claims --repair --grace 0s -o json
    assert_status 0
    assert_equal "$(states <<<"$stdout")" "bound=Bound stuck=Repaired waiting=Waiting"
    assert_equal "$(pin_of bound) $(pin_of waiting)" "gone-node $NODE"
    assert_equal "$(field pvc/stuck .metadata.annotations.note)" kept
    wait_until is_pinned_again stuck
}

test_repair_spares_what_changes_during_the_grace_period() {
    local node=returning-$BASHPID repairer status=0
    create_claim returned "$node"
    create_claim edited gone-node
    create_claim untouched gone-node

    "$PLIMSOLL" claims --repair --grace 8s -o json >"$SCRATCH/out" 2>"$SCRATCH/err" &
    repairer=$!
    wait_until grep -q waiting "$SCRATCH/err"
    kill -STOP "$repairer" # so that the grace period lasts however slow the next steps are
    kubectl create -f - <<<"{apiVersion: v1, kind: Node, metadata: {name: $node}}"
    defer kubectl delete node "$node"
    kubectl label pvc/edited edited=yes
    kill -CONT "$repairer"
    wait "$repairer" || status=$?

    assert_equal "$status" 1
    assert_equal "$(states <"$SCRATCH/out")" "edited=Stuck returned=Waiting untouched=Repaired"
    assert_contains "$(<"$SCRATCH/err")" "edited alone: it changed"
    assert_equal "$(pin_of returned) $(pin_of edited) $(pin_of untouched)" "$node gone-node null"
}

test_repair_does_nothing_without_the_right_to_see_nodes() {
    create_claim stuck gone-node
    kubectl create rolebinding editor --clusterrole edit --user editor
    kubectl config view --raw -o json | jq '.users[0].user.as = "editor"' >"$SCRATCH/editor"
    wait_until kubectl --as editor auth can-i patch pvc

    capture "$PLIMSOLL" claims --repair --grace 0s --kubeconfig "$SCRATCH/editor"
    assert_status 1
    assert_contains "$stderr" 'nodes "gone-node" is forbidden'
    assert_equal "$(pin_of stuck)" gone-node
}

# A second namespace stands in for the other cluster.
test_portable_claims_leave_the_other_clusters_pin_in_place() {
    local other=$NAMESPACE-2 how
    create_bound_claim noted "$NODE" '.metadata.annotations.note = "kept" | .metadata.labels.app = "b"'
    create_claim plain "$NODE"
    create_pod owner true '.spec.volumes = [{name: "v", ephemeral: {volumeClaimTemplate: {spec: {
        storageClassName: "late", accessModes: ["ReadWriteOnce"],
        resources: {requests: {storage: "1Mi"}}}}}}]'
    wait_until kubectl get pvc/owner-v

    capture "$PLIMSOLL" claims --portable
    assert_status 0
    assert_json "$stdout" --arg namespace "$NAMESPACE" '[.items[].metadata] == [
        {name: "noted", $namespace, labels: {app: "b"}, annotations: {note: "kept"}},
        {name: "plain", $namespace}]'
    assert_json "$stdout" 'all(.items[]; .status == null and .spec.volumeName == null)'
    assert_contains "$stderr" "left out $NAMESPACE/owner-v"

    kubectl create namespace "$other"
    defer kubectl delete namespace "$other" --wait=false
    jq --arg other "$other" '.items[].metadata.namespace = $other' <<<"$stdout" >"$SCRATCH/copy"
    kubectl apply -f "$SCRATCH/copy"
    kubectl annotate --namespace "$other" pvc --all "$PIN=their-node"
    for how in --server-side=false --server-side; do
        kubectl apply "$how" -f "$SCRATCH/copy"
        assert_equal "$(field pvc "[.items[].metadata.annotations[\"$PIN\"]]" --namespace "$other")" \
            '["their-node","their-node"]' "$how"
    done
}

run_side_by_side test_lists_pinned_claims_and_names_the_stuck \
    test_names_claims_that_hold_their_pods_back \
    test_repair_unpins_only_the_stuck_and_frees_their_pods \
    test_repair_spares_what_changes_during_the_grace_period \
    test_repair_does_nothing_without_the_right_to_see_nodes \
    test_portable_claims_leave_the_other_clusters_pin_in_place
