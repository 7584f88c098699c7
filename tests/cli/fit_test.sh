#!/bin/bash
# `plimsoll fit` on saved files, and `plimsoll extender` with no cluster to reach.
. "$(dirname "$0")/../lib/test.sh"

readonly WEB=tests/cli/fit/web.yaml CLUSTER=tests/cli/fit/cluster.yaml

# fit [FLAG...]: on the two samples, unless the flags name other files.
fit() {
    local files=()
    [[ $* == *--pod* ]] || files+=(--pod "$WEB")
    [[ $* == *--cluster* ]] || files+=(--cluster "$CLUSTER")
    capture "$PLIMSOLL" fit "${files[@]}" "$@"
}

# assert_refused CAUSE [FLAG...]
assert_refused() {
    fit "${@:2}"
    assert_status 2
    assert_contains "$stderr" "$1"
    assert_equal "$stdout" ''
}

test_the_table_gives_the_figures() {
    fit
    assert_status 0
    assert_matches "$stdout" 'roomy +yes +284 +70Gi +fresh'
    assert_contains "$stdout" 'disk headroom (nodefs: needs 20Gi, 5Gi of 90Gi left, short by 15Gi)'
    assert_contains "$stdout" 'Insufficient cpu (needs 1, 500m of 4 left, short by 500m)'
    assert_contains "$stdout" "0 stale, 1 missing. The node's allocatable stands in"
    assert_contains "$stdout" 'Not checked: pod affinity'
}

test_upstream_sees_no_full_disk() {
    fit --upstream -o json
    assert_json "$stdout" '[.nodes[] | [.name, .fits, .reasons, .score]] ==
        [["full", true, [], 174], ["roomy", true, [], 174], ["busy", false, ["Insufficient cpu"], 0]]'
}

test_exits_1_if_no_node_fits() {
    fit --stale-after 1h --on-stale refuse -o json
    assert_status 1
    assert_json "$stdout" '.onStale == "refuse" and [.nodes[].report] == ["missing", "stale", "stale"]'
}

test_reads_files_as_windows_saves_them() {
    fit
    local clean=$stdout
    { printf '\xef\xbb\xbf' && sed 's/$/\r/' "$WEB"; } >"$SCRATCH/web.yaml"
    sed 's/$/\r/' "$CLUSTER" | iconv -t UTF-16 >"$SCRATCH/cluster.yaml"
    fit --pod - --cluster "$SCRATCH/cluster.yaml" <"$SCRATCH/web.yaml"
    assert_equal "$stdout" "$clean"
}

# try MANIFEST CLUSTER [FLAG...]: by their names among the samples.
try() {
    fit --pod "tests/cli/fit/$1.yaml" --cluster "tests/cli/fit/$2.yaml" "${@:3}"
}

test_reads_a_manifest_as_kubernetes_does() {
    local manifest
    for manifest in sts-shadowed-volume quantity-space duplicate-label; do
        try "$manifest" node
        assert_status 0
    done
    assert_contains "$stderr" 'duplicate-label.yaml: line 7: "app" is given twice'

    try merge-after node
    assert_contains "$stdout" 'It needs 80Gi of disk'
    assert_contains "$stderr" 'line 15: << replaces the "ephemeral-storage" above it'

    try unknown-class csi
    assert_status 1
    assert_contains "$stdout" 'unbound immediate PersistentVolumeClaims (claim two-a: there is no storage class "dsik")'
}

test_sums_claims_and_heeds_a_failed_attach() {
    try two-claims csi
    assert_status 1
    assert_contains "$stdout" "all of the pod's claims (disk: needs 120Gi, 100Gi of 100Gi left"
    assert_contains "$stdout" 'attach slots (disk.test: needs 2, 0 of 25 left, short by 2; an attach failed)'

    grep -v 'CSIStorageCapacity\|attachError' tests/cli/fit/csi.yaml >"$SCRATCH/cluster.yaml"
    fit --pod tests/cli/fit/two-claims.yaml --cluster "$SCRATCH/cluster.yaml" -o json
    assert_json "$stdout" '.nodes[0].fits and any(.notChecked[]; . == "volume capacity")'
}

test_names_a_claim_that_will_never_bind() {
    try nodename node
    assert_status 1
    assert_contains "$stdout" 'Claim "never" holds the pod back: it waits for a scheduler'

    sed '/nodeName/d; s|{name: never}|{name: never, annotations: {volume.kubernetes.io/selected-node: gone}}|' \
        tests/cli/fit/nodename.yaml >"$SCRATCH/pinned.yaml"
    fit --pod "$SCRATCH/pinned.yaml" -o json
    assert_json "$stdout" '[.stuckClaims[] | .name, .cause] == ["never", "nodeGone"]'
}

test_warns_of_slips_that_the_api_server_accepts() {
    sed 's/1073741824/512m/; s/sizeLimit: 20Gi/{sizeLimit: Gi, medium: memory}/' "$WEB" >"$SCRATCH/web.yaml"
    fit --pod "$SCRATCH/web.yaml"
    assert_status 0
    assert_contains "$stderr" 'app: memory "512m" is in thousandths of a byte'
    assert_contains "$stderr" 'cache: sizeLimit "Gi" has no number'
    assert_contains "$stderr" 'cache: the kubelet knows no medium "memory"'
}

test_names_the_file_the_place_and_the_cause() {
    sed 's/20Gi/20GB/' "$WEB" >"$SCRATCH/unit.yaml"
    assert_refused 'unit.yaml: document 2 (Deployment web): spec.template.spec.volumes[0].emptyDir.sizeLimit: "20GB" is not a size: write 20Gi' \
        --pod "$SCRATCH/unit.yaml"
    sed 's/^  template/\ttemplate/' "$WEB" >"$SCRATCH/tab.yaml"
    assert_refused 'tab.yaml: line 12, column 1: a tab' --pod "$SCRATCH/tab.yaml"
    truncate --size 33M "$SCRATCH/large.yaml"
    assert_refused 'large.yaml: larger than the limit of 32 MiB' --pod "$SCRATCH/large.yaml"
    assert_refused 'absent.yaml: No such file' --cluster absent.yaml
    assert_refused 'web.yaml: holds no Node' --cluster "$WEB"
}

test_an_answer_that_cannot_be_written_is_an_error() {
    local status=0
    "$PLIMSOLL" fit --pod "$WEB" --cluster "$CLUSTER" -o json >/dev/full 2>"$SCRATCH/log" || status=$?
    assert_equal "$status" 2
    assert_contains "$(<"$SCRATCH/log")" 'No space left'
}

test_checks_its_flags() {
    assert_refused 'only one file is read' --cluster "$WEB" --cluster "$CLUSTER"
    assert_refused 'weight of cpu' --score-resources cpu=0
    assert_refused '"disk" is not the name of a resource' --balance-resources cpu,disk
    assert_refused 'utilization rising' --strategy RequestedToCapacityRatio --shape 50:1,50:2
    assert_refused 'only an extended resource' --ignore-resource cpu
}

test_prints_no_control_characters() {
    sed 's/name: busy/name: "\\e[2Jbusy"/' "$CLUSTER" >"$SCRATCH/cluster.yaml"
    fit --cluster "$SCRATCH/cluster.yaml"
    assert_contains "$stdout" '[2Jbusy'
    assert_lacks "$stdout" $'\e'
}

http_status() {
    curl --silent --output /dev/null --write-out '%{http_code}' "$@"
}

test_the_extender_answers_nothing_before_it_has_synced() {
    local pid url
    cat >"$SCRATCH/kubeconfig" <<'KUBECONFIG'
current-context: none
contexts: [{name: none, context: {cluster: none}}]
clusters: [{name: none, cluster: {server: "https://127.0.0.1:1"}}]
KUBECONFIG
    prlimit --nofile=64:2048 "$PLIMSOLL" extender --kubeconfig "$SCRATCH/kubeconfig" \
        --listen 127.0.0.1:0 2>"$SCRATCH/log" &
    pid=$!
    defer kill "$pid"
    wait_until grep 'bind is off' "$SCRATCH/log"
    url=http://127.0.0.1:$(sed -n 's/.*listening on port //p' "$SCRATCH/log")

    assert_equal "$(http_status "$url/healthz")" 200
    assert_equal "$(http_status "$url/readyz")" 503
    assert_equal "$(http_status "$url/filter" --data '{}')" 503
    assert_equal "$(http_status "$url/bind" --data '{}')" 403
    assert_contains "$(curl --silent "$url/metrics")" 'plimsoll_extender_ready 0'
    assert_matches "$(<"/proc/$pid/limits")" 'open files +2048 '
}

run_cases test_the_table_gives_the_figures test_upstream_sees_no_full_disk \
    test_exits_1_if_no_node_fits test_reads_files_as_windows_saves_them \
    test_reads_a_manifest_as_kubernetes_does test_warns_of_slips_that_the_api_server_accepts \
    test_sums_claims_and_heeds_a_failed_attach test_names_a_claim_that_will_never_bind \
    test_names_the_file_the_place_and_the_cause test_checks_its_flags \
    test_an_answer_that_cannot_be_written_is_an_error test_prints_no_control_characters \
    test_the_extender_answers_nothing_before_it_has_synced
