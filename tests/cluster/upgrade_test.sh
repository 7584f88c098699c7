#!/bin/bash
# From release 0.1.0 to this one, by the steps in CHANGELOG.md. The cases run in order.
. "$(dirname "$0")/../lib/cluster.sh"
git rev-parse --quiet --verify c15d054 >/dev/null || skip_file "no git history"
OLD=$(tests/lab/first-release)
use_lab

readonly CHART=deploy/helm/plimsoll STORED=tests/cluster/report-0.1.0.json
readonly WITH_EMPTY_DIR='main.volumeMounts = [{name: "scratch", mountPath: "/scratch"}]
    | .spec.volumes = [{name: "scratch", emptyDir: {sizeLimit: "100Mi"}}]'

wait_for_rollout() {
    local workload
    for workload in $(kubectl get daemonsets,deployments --namespace plimsoll -o name); do
        kubectl rollout status --namespace plimsoll --timeout 5m "$workload"
    done
}

upgrade() {
    helm upgrade plimsoll "$CHART" --namespace plimsoll "$@"
}

records() {
    field "nodestoragereport/$NODE" .status.evictions
}

has_record_of() {
    records | jq --exit-status --arg pod "$1" 'any(.[]?; .pod == $pod and .largestFiles)'
}

keys() {
    field secret/plimsoll-extender-tls .data --namespace plimsoll
}

# What would differ if a pod had been stopped, replaced or marked.
tenants() {
    kubectl get pods churner holder -o json |
        jq -c '.items[] | [.metadata.uid, .metadata.annotations, .spec, .status.phase, .status.containerStatuses[].state]'
}

install_first_release() {
    make --silent image
    lab load "$OLD/build/image.tar" build/image.tar
    lab load-scheduler
    helm install plimsoll "$OLD/$CHART" --namespace plimsoll --create-namespace \
        --set agent.slack=4Mi,scheduler.enabled=true,scheduler.image=localhost/kube-scheduler:lab
    wait_for_rollout
    assert_contains "$(agent_log)" 'plimsoll 0.1.0'
}

start_tenants() {
    create_pod churner 'while flood /scratch/file 95 /dev/null; do sleep 2; rm /scratch/file; done' "$WITH_EMPTY_DIR"
    create_pod holder 'flood /scratch/old 90 /dev/null; until [ -e /scratch/go ]; do sleep 0.2; done
        flood /scratch/new 30 /dev/null; sleep 1000' "$WITH_EMPTY_DIR"
    create_pod flooder 'flood /scratch/core.tmp 200 /dev/null; sleep 1000' "$WITH_EMPTY_DIR"
    kubectl wait pods churner holder --for condition=Ready --timeout 3m
    wait_until has_record_of flooder
    wait_for_phase flooder Failed
    kubectl delete pod flooder
}

check_that_wrong_steps_are_refused() {
    capture upgrade --reset-then-reuse-values
    assert_status 1
    assert_contains "$stderr" 'nodestoragereports.plimsoll.dev is out of date'
    capture upgrade --reuse-values
    assert_status 1
    assert_contains "$stderr" 'use --reset-then-reuse-values'
}

follow_the_changelog() {
    helm show crds "$CHART" | kubectl apply -f -
    kubectl scale --namespace plimsoll deployment/plimsoll-extender --replicas 0
    upgrade --reset-then-reuse-values
    wait_for_rollout
    assert_contains "$(agent_log)" "$("$PLIMSOLL" --version)"
}

check_that_the_new_release_works() {
    create_pod small 'sleep 1000' '.spec.schedulerName = "plimsoll"'
    wait_for_field pod/small .spec.nodeName "$NODE"
    assert_contains "$(field "pod/$(agent_pod)" .spec.containers[0].args --namespace plimsoll)" --slack=4Mi
    touch "/var/lib/kubelet/pods/$(field pod/holder .metadata.uid)/volumes/kubernetes.io~empty-dir/scratch/go"
    wait_until has_record_of holder
    wait_for_phase holder Failed
    assert_equal "$(field pod/churner .status.phase)" Running
}

test_an_upgrade_keeps_pods_records_keys_and_values() {
    local tenants records keys
    install_first_release
    start_tenants
    tenants=$(tenants) records=$(records) keys=$(keys)

    check_that_wrong_steps_are_refused
    follow_the_changelog
    assert_equal "$(tenants)" "$tenants" 'the pods'
    assert_equal "$(keys)" "$keys" "the extender's keys"

    check_that_the_new_release_works
    assert_equal "$(records | jq -c 'map(select(.pod == "flooder"))')" "$records" 'the old record'
    assert_contains "$("$PLIMSOLL" explain flooder)" core.tmp
}

test_its_files_of_values_still_work() {
    local values
    for values in "$OLD/$CHART"/{values.yaml,distributions/*.yaml} "$OLD/tests/cluster/every-value.yaml"; do
        assert upgrade --reset-values --values "$values" --dry-run=server >/dev/null
    done
}

test_a_report_that_it_stored_opens_whole() {
    local name
    name=$(jq -r .metadata.name "$STORED")
    kubectl create -f "$STORED"
    kubectl patch "nodestoragereport/$name" --subresource status --type merge --patch-file "$STORED"
    assert_equal "$(field "nodestoragereport/$name" .status)" "$(jq -c .status "$STORED")"
    assert_contains "$("$PLIMSOLL" explain --namespace shop flooder)" core.tmp
}

test_helm_can_roll_back_and_upgrade_again() {
    helm rollback plimsoll 1 --namespace plimsoll
    wait_for_rollout
    assert_contains "$(agent_log)" 'plimsoll 0.1.0'
    follow_the_changelog
}

test_the_keys_can_be_renewed() {
    local keys
    keys=$(keys)
    kubectl delete secret plimsoll-extender-tls --namespace plimsoll
    upgrade --reuse-values
    # shellcheck disable=SC2016
    assert_json "$(keys)" --argjson old "$keys" '(keys == ($old | keys)) and .["ca.crt"] != $old["ca.crt"]'
}

run_cases test_an_upgrade_keeps_pods_records_keys_and_values test_its_files_of_values_still_work \
    test_a_report_that_it_stored_opens_whole test_helm_can_roll_back_and_upgrade_again test_the_keys_can_be_renewed
