#!/bin/bash
# `plimsoll fit --upstream` against the real kube-scheduler: its logged scores and its refusals.
# shellcheck disable=SC2016 # jq filters have variables of their own
. "$(dirname "$0")/../lib/cluster.sh"
use_lab
. tests/cluster/scheduling.sh

readonly SEED=${SEED:-a} PODS=${PODS:-24} NODES=8
readonly WEIGHTS=cpu=3,memory=1,ephemeral-storage=2,example.com/gpu=5,hugepages-2Mi=1
readonly BALANCED=cpu,memory,ephemeral-storage,example.com/gpu SHAPE=10:2,45:10,80:0,95:3
readonly PROFILES=(LeastAllocated MostAllocated RequestedToCapacityRatio defaults)

start_scoring_scheduler() {
    start_scheduler defaults "
        def pairs(\$text; \$mark): \$text | split(\",\") | map(split(\$mark));
        def ratio: {requestedToCapacityRatio: {shape: (pairs(\"$SHAPE\"; \":\")
            | map(map(tonumber) | {utilization: .[0], score: .[1]}))}};
        .profiles += [\"LeastAllocated\", \"MostAllocated\", \"RequestedToCapacityRatio\" | {
            schedulerName: ascii_downcase,
            pluginConfig: [
                {name: \"NodeResourcesFit\", args: {scoringStrategy: ({type: ., resources:
                    (pairs(\"$WEIGHTS\"; \"=\") | map({name: .[0], weight: (.[1] | tonumber)}))}
                    + if . == \"RequestedToCapacityRatio\" then ratio else {} end)}},
                {name: \"NodeResourcesBalancedAllocation\",
                 args: {resources: (pairs(\"$BALANCED\"; \"=\") | map({name: .[0]}))}}]}]" \
        -v 10 --logging-format json
}

generate() {
    jq -nc --arg case "$NAMESPACE" "$(<tests/cluster/random_workload.jq) $1"
}

# our_scores POD PROFILE: lines of "POD NODE PLUGIN SCORE", for the pod on standard input.
our_scores() {
    local flags=()
    [[ $2 == defaults ]] ||
        flags=(--strategy "$2" --score-resources "$WEIGHTS" --balance-resources "$BALANCED")
    [[ $2 != RequestedToCapacityRatio ]] || flags+=(--shape "$SHAPE")
    { "$PLIMSOLL" fit --pod - --upstream -o json "${flags[@]}" || (($? == 1)); } |
        jq -r --arg pod "$1" --arg lab "$NODE" '
            [.nodes[] | select(.fits and .name != $lab)] | select(length > 1)[] | .name as $node
            | .scores | to_entries[] | select(.key == "NodeResourcesFit" or .value > 0)
            | "\($pod) \($node) \(.key) \(.value)"'
}

# The scheduler scores nothing if only one node fits, and logs no plugin that it skipped.
logged_scores() {
    grep -F 'Plugin scored node for pod' "$LAB_STATE/log/defaults.log" | jq -r '
        select(.plugin == "NodeResourcesFit" or (.plugin == "NodeResourcesBalancedAllocation" and .score > 0))
        | "\(.pod.name) \(.node) \(.plugin) \(.score)"' | sort
}

is_decided() {
    [[ -n $(kubectl get "pod/$1" -o 'jsonpath={.status.conditions}') ]]
}

test_scores_equal_those_that_the_scheduler_logs() {
    local i created nodes manifest profile
    created=$(generate "range($NODES) | \"$SEED-node\(.)\" | random_node" | kubectl create -f - -o name)
    mapfile -t nodes <<<"${created//node\//}"
    untaint_nodes "${nodes[@]}"
    start_scoring_scheduler

    for ((i = 0; i < PODS; i++)); do
        profile=${PROFILES[i % ${#PROFILES[@]}]}
        manifest=$(generate "\"$SEED-pod$i\" | random_pod | .spec.schedulerName = \"${profile,,}\"")
        our_scores "$SEED-pod$i" "$profile" <<<"$manifest" >>"$SCRATCH/ours"
        kubectl create -f - <<<"$manifest" >/dev/null 2>"$SCRATCH/log" || fail "$(<"$SCRATCH/log")"
        wait_until is_decided "$SEED-pod$i"
    done
    assert_between "$(wc -l <"$SCRATCH/ours")" $((PODS * 4)) $((PODS * NODES * 2)) scores
    diff <(logged_scores) <(sort "$SCRATCH/ours")
}

# assert_same_verdict NODE POD REASON JQ_FILTER: an empty reason means that it fits.
assert_same_verdict() {
    local result
    result=$(waiting_pod_json "$2" default-scheduler "$4" |
        { "$PLIMSOLL" fit --pod - --upstream -o json || (($? == 1)); })
    assert_equal "$(jq -r --arg node "$1" '.nodes[] | select(.name == $node).reasons[]' <<<"$result")" "$3"
    submit "$2" default-scheduler "$4"
    if [[ -n $3 ]]; then
        wait_for_refusal "$2" "${3//\"/\\\"}"
    else
        wait_for_node_of "$2" "$1"
    fi
}

test_claims_that_no_node_can_serve() {
    create_node claims
    assert_same_verdict claims absent 'persistentvolumeclaim "absent" not found' 'claim("absent")'

    kubectl create -f - <<'MANIFEST'
{"apiVersion": "v1", "kind": "PersistentVolumeClaim",
 "metadata": {"name": "unbound", "finalizers": ["example.com/held"]},
 "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}
MANIFEST
    assert_same_verdict claims unbound 'pod has unbound immediate PersistentVolumeClaims' 'claim("unbound")'
    kubectl delete pvc/unbound --wait=false
    assert_same_verdict claims deleted 'persistentvolumeclaim "unbound" is being deleted' 'claim("unbound")'
}

test_a_generic_claim_that_the_pod_does_not_own() {
    local spec='{accessModes: ["ReadWriteOnce"], resources: {requests: {storage: "1Gi"}}}'
    local reason="PVC $NAMESPACE/guest-v was not created for pod $NAMESPACE/guest (pod is not owner)"
    create_node generic
    kubectl create -f - <<<"{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: guest-v}, spec: $spec}"
    lab restart scheduler # so that it has certainly seen the claim
    submit guest default-scheduler ".spec.volumes = [{name: \"v\", ephemeral: {volumeClaimTemplate: {spec: $spec}}}]"
    wait_for_refusal guest "$reason"

    capture "$PLIMSOLL" fit --pod <(kubectl get pod/guest -o yaml) --upstream -o json
    assert_json "$stdout" --arg reason "$reason" '[.nodes[].reasons[]] | unique == [$reason]'
}

test_portworx_counts_only_once_migrated() {
    local volume='.spec.volumes = [{name: "v", portworxVolume: {volumeID: "v"}}]'
    create_node portworx
    create_csi_node portworx pxd.portworx.com 0
    assert_same_verdict portworx before '' "$volume"

    create_node migrated '.metadata.labels.migrated = "yes"'
    create_csi_node migrated pxd.portworx.com 0 \
        '.metadata.annotations["storage.alpha.kubernetes.io/migrated-plugins"] = "kubernetes.io/portworx-volume"'
    lab restart scheduler # so that it has certainly seen the CSINode
    assert_same_verdict migrated after 'node(s) exceed max volume count' \
        "$volume | .spec.nodeSelector.migrated = \"yes\""
}

# Last, as the recorder takes the lab over.
test_the_recorder_gives_the_recorded_verdicts() {
    gzip -dc tests/unit/fit/oracle.jsonl.gz | jq -c 'select(.name | IN("placement-cordoned",
        "generic-bound-on-neighbour-at", "generic-bound-on-neighbour-over"))' >"$SCRATCH/recorded"
    assert_equal "$(wc -l <"$SCRATCH/recorded")" 3
    jq -c 'del(.fits, .reasons)' "$SCRATCH/recorded" | tests/oracle/ask_scheduler.py >"$SCRATCH/again"
    diff <(jq -S . "$SCRATCH/recorded") <(jq -S . "$SCRATCH/again")
}

run_cases test_scores_equal_those_that_the_scheduler_logs test_claims_that_no_node_can_serve \
    test_a_generic_claim_that_the_pod_does_not_own test_portworx_counts_only_once_migrated \
    test_the_recorder_gives_the_recorded_verdicts
