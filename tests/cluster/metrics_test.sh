#!/bin/bash
# The agent's metrics, as a real Prometheus sees them.
. "$(dirname "$0")/../lib/cluster.sh"
. tests/cluster/visibility.sh
use_lab
lab install --set agent.podInodeLimit=100000,history.enabled=true

readonly FILES=$ROOT/deploy/helm/plimsoll/files
readonly PROMETHEUS=127.0.0.1:9090 EXTENDER=127.0.0.1:9746

metrics() {
    ask_agent /metrics --fail | sed '$d'
}

# figure NAME [LABEL_TEXT]: of this case's pods.
figure() {
    metrics | grep "^plimsoll_$1{.*namespace=\"$NAMESPACE\".*${2:-}" | awk '{ print $NF }'
}

has_no_series() {
    local text
    text=$(metrics) && [[ $text != *"namespace=\"$NAMESPACE\""* ]]
}

test_figures_are_true_and_end_with_the_pod() {
    create_builder builder
    metrics | promtool check metrics

    assert_between "$(figure pod_used_bytes)" $((55 * MiB)) $((56 * MiB))
    assert_between "$(figure pod_kubelet_bytes)" $((25 * MiB)) $((26 * MiB))
    assert_between "$(figure container_used_bytes)" $((5 * MiB)) $((6 * MiB))
    assert_between "$(figure volume_used_bytes)" $((50 * MiB)) $((51 * MiB))
    assert_equal "$(figure volume_inodes)" 3
    assert_equal "$(figure pod_limit_bytes) $(figure volume_limit_bytes)" "$((200 * MiB)) $((100 * MiB))"
    assert_equal "$(figure scope_meter_info 'kind="emptyDir",name="data",meter="bpf"')" 1

    kubectl delete pod builder --grace-period 1
    wait_until has_no_series
}

has_metric() {
    metrics | grep -F "$1"
}

test_evictions_are_counted_by_cause() {
    create_hog runaway 'hog /dump 100' 'main |= limit("10Mi")'
    wait_until has_metric 'cause="pod",outcome="evicted"} 1'
    wait_until has_no_series
}

start_prometheus() {
    local controller
    controller=$(field pods '"\(.items[0].status.podIP):9747"' --namespace plimsoll \
        --selector app.kubernetes.io/component=controller)
    "$PLIMSOLL" extender --listen "$EXTENDER" &
    defer kill $!
    jq -n --arg rules "$FILES/alerts.yaml" --arg agent "$(agent_address)" --arg extender "$EXTENDER" \
        --arg controller "$controller" '
        {global: {scrape_interval: "1s", evaluation_interval: "1s"}, rule_files: [$rules],
         scrape_configs: [{job_name: "plimsoll", static_configs: [{targets: [$agent, $extender, $controller]}]}]}' \
        >"$SCRATCH/prometheus.yaml"
    prometheus --config.file "$SCRATCH/prometheus.yaml" --storage.tsdb.path "$SCRATCH/data" \
        --web.listen-address "$PROMETHEUS" --log.level warn &
    defer kill $!
}

ask_prometheus() {
    curl --silent --noproxy '*' "${@:2}" "http://$PROMETHEUS/api/v1/$1"
}

has_data() {
    ask_prometheus query --data-urlencode "query=$1" | jq --exit-status '., (.data.result | length > 0)'
}

names_in() {
    grep -ohE 'plimsoll_[a-z_]*[a-z]\b' "$@" | sort -u
}

test_alerts_dashboard_and_docs_name_what_is_served() {
    local name query
    kubectl patch csinode "$NODE" --type merge --patch \
        '{"spec": {"drivers": [{"name": "disk.example.com", "nodeID": "n", "allocatable": {"count": 4}}]}}'
    label_namespace plimsoll.dev/on-limit=refuse
    start_prometheus
    create_builder builder

    for name in $(names_in "$FILES/alerts.yaml" "$FILES/dashboard.json" docs/metrics.md); do
        wait_until has_data "$name"
    done
    jq -r '.panels[].targets[]?.expr | gsub("\\$(node|namespace|workload)"; ".*") | gsub("\\$__rate_interval"; "1m")' \
        "$FILES/dashboard.json" >"$SCRATCH/queries"
    assert test -s "$SCRATCH/queries"
    while read -r query; do
        wait_until has_data "$query"
    done <"$SCRATCH/queries"

    wait_until has_data "plimsoll_workload_peak_bytes{namespace=\"$NAMESPACE\",workload=\"builder\"} > 55 * 2^20 < 56 * 2^20"

    assert_json "$(ask_prometheus rules)" '[.data.groups[].rules[]] | length > 0 and all(.health != "err")'
    assert_equal "$(comm -23 <(metrics | names_in) <(names_in docs/metrics.md))" '' "undocumented"
}

status_of() {
    ask_agent "$1" | tail -n 1
}

test_an_agent_that_cannot_see_pods_is_alive_but_not_ready() {
    assert_equal "$(status_of /healthz) $(status_of /readyz)" '200 200'
    kubectl get clusterrolebinding plimsoll-agent -o json | jq 'del(.metadata.resourceVersion)' >"$SCRATCH/binding"
    kubectl delete clusterrolebinding plimsoll-agent
    kubectl delete --namespace plimsoll pod "$(agent_pod)"

    wait_until prints 503 status_of /readyz
    assert_equal "$(status_of /healthz)" 200
    assert has_metric "plimsoll_agent_ready{node=\"$NODE\"} 0"
    wait_for_field "pod/$(agent_pod)" .status.phase Running --namespace plimsoll
    capture "$PLIMSOLL" doctor --cluster
    assert_status 1
    assert_contains "$stdout" 'has not been read from the API server'

    kubectl create -f "$SCRATCH/binding"
    wait_until prints 200 status_of /readyz
}

run_side_by_side test_figures_are_true_and_end_with_the_pod test_evictions_are_counted_by_cause \
    test_alerts_dashboard_and_docs_name_what_is_served
run_cases test_an_agent_that_cannot_see_pods_is_alive_but_not_ready
