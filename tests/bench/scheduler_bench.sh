#!/bin/bash
# The real kube-scheduler's pods a second, with and without the extender, on made-up nodes. Each run
# starts a scheduler on a queue of pending pods, and times the binds that follow a warm-up. The nodes'
# free space differs, every pod fits every node, and all nodes are filtered, as the chart sets it.
# A run waits for an idle machine, and is repeated if programs outside the lab disturb it.
# The arguments name the comparisons to make, from those at the end; none means all.
. "$(dirname "$0")/cluster.sh"
use_lab
. tests/cluster/scheduling.sh

readonly NODES=${NODES:-1000} PODS=${PODS:-350} PAIRS=${PAIRS:-3}
readonly WARM_UP=50 METRICS_PORT=10359 SAMPLES=/run/lab/samples
CHART_SHORTLIST=$(awk '$1 == "shortlist:" { print $2 }' deploy/helm/plimsoll/values.yaml)
readonly CHART_SHORTLIST
run_count=0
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
    kubectl get nodes -o json | jq --arg path "$REPORTS" --argjson Gi "$GiB" '.items
        | to_entries[] | (20 + .key % 71) as $free | .value.metadata
        | {apiVersion: "plimsoll.dev/v1alpha1", kind: "NodeStorageReport", metadata: {name},
           status: {nodeUID: .uid, observedAt: (now | todate), expiresAt: (now + 3600 | todate),
                    filesystems: [{device: "8:0", roles: ["nodefs", "imagefs"],
                                   capacityBytes: (100 * $Gi), availableBytes: ($free * $Gi)}]}}
        | {$path, body: .}' >/run/lab/reports.json
    send_all </run/lab/reports.json
    jq '. + {method: "PATCH", path: "\(.path)/\(.body.metadata.name)/status",
             type: "application/merge-patch+json"}' /run/lab/reports.json | send_all
}

binds() {
    grep -F 'Successfully bound pod' "$LAB_STATE/log/$1.log"
}

# await_binds SCHEDULER COUNT: prints how many there are by then.
await_binds() {
    local count deadline=$((SECONDS + 120))
    while count=$(binds "$1" | wc -l) || true; ((count < $2)); do
        ((SECONDS < deadline)) || fail "$1 has bound only $count pods"
        sleep 0.1
    done
    echo "$count"
}

cpu_ms() {
    awk -v hertz="$(getconf CLK_TCK)" '{ print ($14 + $15) * 1000 / hertz }' "/proc/$1/stat"
}

# Clock ticks of CPU time: all that the machine has had, and what went to programs outside the lab.
machine_ticks() {
    { cat /proc/stat /proc/[0-9]*/stat 2>/dev/null || true; } | awk '
        $1 == "cpu" { for (i = 2; i <= 9; i++) all += $i; busy = all - $5 - $6 }
        $1 ~ /^[0-9]+$/ { sub(/.*\) /, ""); ours += $12 + $13 + $14 + $15 }
        END { print all, busy - ours }'
}

# undisturbed_since TICKS: as machine_ticks printed them.
undisturbed_since() {
    awk '{ exit ($4 - $2) > 0.05 * ($3 - $1) }' <<<"$1 $(machine_ticks)"
}

machine_is_idle() {
    local ticks
    ticks=$(machine_ticks) && sleep 1 && undisturbed_since "$ticks"
}

# The mean wall time of NodeResourcesFit's filter on one node, by the scheduler's own timer.
upstream_filter_ns() {
    curl --silent --show-error --fail --cacert "$PKI/ca.crt" --connect-to "::127.0.0.1:$METRICS_PORT" \
        https://kubernetes.default.svc/metrics |
        grep -F 'extension_point="Filter",plugin="NodeResourcesFit"' |
        awk '/_seconds_sum/ { sum += $2 } /_seconds_count/ { n += $2 } END { if (n) print sum / n * 1e9 }'
}

# run_scheduler NAME JQ_FILTER SERIES [SERVICE...]: adds to SERIES.rate, and to SERIES.cpu and
# SERIES.SERVICE the milliseconds of CPU that the scheduler and each service took for a pod. A run
# that was disturbed adds nothing.
run_scheduler() {
    local name=$1 series=$3 part bound ticks
    local -A pids=() before=()
    pod_json "$name" true ".spec.schedulerName = \"$name\" | .spec.tolerations = [{operator: \"Exists\"}]
        | range($PODS) as \$i | .metadata.name += \"-\(\$i)\" | main.resources.requests.cpu = \"100m\"
        | if \$i % ${ONE_IN:-1} == 0 then main.resources.requests[\"ephemeral-storage\"] = \"1Gi\" else . end
        | {path: \"/api/v1/namespaces/default/pods\", body: .}" | send_all
    WAIT_SECONDS=1800 wait_until machine_is_idle
    start_scheduler "$name" "$2" -v 2 --logging-format json \
        --bind-address 127.0.0.1 --secure-port "$METRICS_PORT" --authorization-always-allow-paths /metrics \
        --tls-cert-file "$PKI/apiserver.crt" --tls-private-key-file "$PKI/apiserver.key"
    pids[cpu]=$(lab pid "$name")
    for part in "${@:4}"; do
        pids[$part]=$(lab pid "$part")
    done

    bound=$(await_binds "$name" 1) ticks=$(machine_ticks)
    for part in "${!pids[@]}"; do
        before[$part]=$(cpu_ms "${pids[$part]}")
    done
    await_binds "$name" "$PODS" >/dev/null
    undisturbed_since "$ticks" || { lab stop "$name" && return; }
    for part in "${!pids[@]}"; do
        jq -n "($(cpu_ms "${pids[$part]}") - ${before[$part]}) / ($PODS - $bound)" >>"$series.$part"
    done
    upstream_filter_ns >>"$series.filter"
    lab stop "$name"
    binds "$name" | jq -s "map(.ts / 1000) | sort[$WARM_UP:] | (length - 1) / (max - min)" >>"$series.rate"
}

# sample SERIES COUNT JQ_FILTER [SERVICE...]: runs schedulers until the series has that many rates.
sample() {
    touch "$1.rate"
    while (($(wc -l <"$1.rate") < $2)); do
        run_scheduler "run-$((++run_count))" "$3" "$1" "${@:4}"
    done
}

# mean_share FILE: the geometric mean of its percentages, and two standard errors either side of it.
mean_share() {
    awk '{ sum += log($1); squares += log($1) ^ 2 } END {
        mean = sum / NR; error = NR > 1 ? 2 * sqrt((squares / NR - mean ^ 2) / (NR - 1)) : 0
        printf "%.1f %% (%.1f-%.1f)", exp(mean), exp(mean - error), exp(mean + error) }' "$1"
}

# compare NAME TITLE JQ_FILTER: both schedulers get the filter. The order alternates. One pod in
# $ONE_IN needs disk, and the extender has the chart's shortlist unless $SHORTLIST says otherwise.
compare() {
    local pair side stock=$SAMPLES/$1-stock extended=$SAMPLES/$1-extended
    listed_cases+=("$1")
    is_selected "$1" || return 0
    for ((pair = 0; pair < PAIRS; pair++)); do
        for side in $( ((pair % 2)) && echo extended stock || echo stock extended); do
            if [[ $side == stock ]]; then
                sample "$stock" $((pair + 1)) "$3"
                continue
            fi
            start_extender --shortlist "${SHORTLIST:-$CHART_SHORTLIST}"
            wait_until extender_is_ready
            sample "$extended" $((pair + 1)) "$3 | .extenders = extenders" extender
            lab stop extender
        done
    done
    paste "$extended.rate" "$stock.rate" | awk '{ print 100 * $1 / $2 }' >"$extended.share"
    echo "$2"
    row "  stock" "$(spread "$stock.rate" 1 pods/s)"
    row "  with the extender" "$(spread "$extended.rate" 1 pods/s)"
    row "  as a share of stock, pair by pair" "$(spread "$extended.share" 1 %)"
    row "  their mean, with its 95% interval" "$(mean_share "$extended.share")"
    row "  CPU time a pod: stock scheduler" "$(spread "$stock.cpu" 1 ms)"
    row "  CPU time a pod: scheduler with the extender" "$(spread "$extended.cpu" 1 ms)"
    row "  CPU time a pod: extender" "$(spread "$extended.extender" 1 ms)"
}

install_report_type
for service in kubelet scheduler controller-manager; do
    lab stop "$service"
done
kubectl delete node "$NODE" >/dev/null
create_nodes
mkdir -p "$SAMPLES"
echo "$NODES nodes, $PODS pods a run, $PAIRS pairs of runs"
# The default limit holds back only the stock scheduler: the extender binds with a client of its own.
# The limit's burst is cut to fit within the warm-up, which leaves the sustained rate.
compare limited "With the scheduler's default limit of 50 API requests a second" \
    '.percentageOfNodesToScore = 100 | .clientConnection.burst = 10'
readonly UNLIMITED='.percentageOfNodesToScore = 100 | .clientConnection.qps = -1'
ONE_IN=5 compare mixed "With no limit on requests, and one pod in five needing disk" "$UNLIMITED"
compare unlimited "With no limit on requests, and every pod needing disk" "$UNLIMITED"
SHORTLIST=0 compare unlisted "The same, with no shortlist" "$UNLIMITED"
cat "$SAMPLES"/*-stock.filter >"$SAMPLES/filter"
row "Stock NodeResourcesFit's filter, mean for a node" "$(spread "$SAMPLES/filter" 1 ns)"
