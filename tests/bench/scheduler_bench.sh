#!/bin/bash
# The real kube-scheduler's pods a second, with and without the extender, on made-up nodes. Each run
# starts a scheduler on a queue of pending pods and times it from its first bind to its last.
. "$(dirname "$0")/../lib/cluster.sh"
use_lab
. tests/cluster/scheduling.sh

readonly NODES=${NODES:-1000} PODS=${PODS:-600} PAIRS=${PAIRS:-3}
readonly API=https://10.96.0.1 REPORTS=/apis/plimsoll.dev/v1alpha1/nodestoragereports

# Sends each {method, path, type, body} on standard input, several at a time.
send_all() {
    jq -rs --arg api "$API" --arg pki "$PKI" 'map([
        "url = \($api + .path | tojson)", "request = \(.method // "POST")",
        "header = \"Content-Type: \(.type // "application/json")\"", "data = \(.body | tojson | tojson)",
        "cacert = \($pki)/ca.crt", "cert = \($pki)/admin.crt", "key = \($pki)/admin.key", "fail"
    ] | join("\n")) | join("\nnext\n")' |
        curl --no-progress-meter --fail-early --parallel --parallel-max 16 --config - >/dev/null
}

create_nodes() {
    jq -n --argjson count "$NODES" 'range($count) | {path: "/api/v1/nodes", body: {
        metadata: {name: "ip-10-0-\(.).eu-west-1.compute.internal"},
        status: {capacity: {cpu: "64", memory: "256Gi", "ephemeral-storage": "100Gi", pods: "110"}}}}' |
        send_all
    kubectl get nodes -o json | jq --arg path "$REPORTS" --argjson Gi "$GiB" '.items[].metadata
        | {apiVersion: "plimsoll.dev/v1alpha1", kind: "NodeStorageReport", metadata: {name},
           status: {nodeUID: .uid, observedAt: (now | todate), expiresAt: (now + 3600 | todate),
                    filesystems: [{device: "8:0", roles: ["nodefs", "imagefs"],
                                   capacityBytes: (100 * $Gi), availableBytes: (80 * $Gi)}]}}
        | {$path, body: .}' >/run/lab/reports.json
    send_all </run/lab/reports.json
    jq '. + {method: "PATCH", path: "\(.path)/\(.body.metadata.name)/status",
             type: "application/merge-patch+json"}' /run/lab/reports.json | send_all
}

# Prints the time of each bind, in seconds.
bind_times() {
    grep -F 'Successfully bound pod' "$LAB_STATE/log/$1.log" | jq '.ts / 1000'
}

has_bound_all() {
    (($(grep -cF 'Successfully bound pod' "$LAB_STATE/log/$1.log") == PODS))
}

# pods_per_second NAME JQ_FILTER
pods_per_second() {
    pod_json "$1" true ".spec.schedulerName = \"$1\" | .spec.tolerations = [{operator: \"Exists\"}]
        | main.resources.requests = {cpu: \"100m\", \"ephemeral-storage\": \"1Gi\"}
        | range($PODS) as \$i | .metadata.name += \"-\(\$i)\"
        | {path: \"/api/v1/namespaces/default/pods\", body: .}" | send_all
    start_scheduler "$1" ".clientConnection += {qps: 5000, burst: 5000} | $2" -v 2 --logging-format json
    wait_until has_bound_all "$1"
    lab stop "$1"
    bind_times "$1" | jq -s '(length - 1) / (max - min) | round'
}

# compare LABEL JQ_FILTER: both schedulers get the filter. The order alternates.
compare() {
    local pair side rates=()
    declare -A rate edits=([stock]=. [extended]='.extenders = [extender]')
    for ((pair = 0; pair < PAIRS; pair++)); do
        for side in $( ((pair % 2)) && echo extended stock || echo stock extended); do
            [[ $side == stock ]] || { start_extender && wait_until extender_is_ready; }
            rate[$side]=$(pods_per_second "$1-$side-$pair" "$2 | ${edits[$side]}")
            [[ $side == stock ]] || lab stop extender
        done
        rates+=("[${rate[stock]}, ${rate[extended]}]")
    done
    jq -rs --arg name "$1" '"\($name): stock \(map(.[0])) pods/s, with the extender \(map(.[1])), "
        + "median ratio \(map(.[1] / .[0]) | sort[length / 2 | floor] * 100 | round / 100)"' <<<"${rates[*]}"
}

install_report_type
for service in kubelet scheduler controller-manager; do
    lab stop "$service"
done
kubectl delete node "$NODE" >/dev/null
create_nodes
echo "$NODES nodes, $PODS pods a run"
compare sampled .
compare all-nodes '.percentageOfNodesToScore = 100'
