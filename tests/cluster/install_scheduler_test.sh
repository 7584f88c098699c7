#!/bin/bash
# The two ways to put the extender to work: the chart's scheduler, and the stanza for one's own.
. "$(dirname "$0")/../lib/cluster.sh"
use_lab
. tests/cluster/scheduling.sh

readonly EXTENDER_PODS=(--namespace plimsoll --selector app.kubernetes.io/component=extender)

# create_asking NAME SIZE SCHEDULER: only the extender looks at a sizeLimit.
create_asking() {
    create_pod "$1" 'sleep 1000' \
        ".spec.schedulerName = \"$3\" | .spec.volumes = [{name: \"scratch\", emptyDir: {sizeLimit: \"$2\"}}]"
}

wait_for_binding() {
    wait_for_field "pod/$1" .spec.nodeName "$NODE"
}

tls_file() {
    field secret/plimsoll-extender-tls ".data[\"$1\"] | @base64d" --namespace plimsoll
}

test_chart_scheduler_places_pods_that_opt_in() {
    local options=(--set scheduler.enabled=true --set scheduler.image=localhost/kube-scheduler:lab)
    local authority
    lab load-scheduler
    lab install "${options[@]}"
    create_asking huge 1Ti plimsoll
    create_asking small 1Gi plimsoll
    create_asking control 1Ti default-scheduler
    wait_for_refusal huge 'too little disk headroom'
    wait_for_binding small
    wait_for_binding control
    assert_lacks "$(kubectl logs "${EXTENDER_PODS[@]}" --all-containers --tail -1)" \
        "is forbidden"

    authority=$(tls_file ca.crt)
    lab install "${options[@]}"
    assert_equal "$(tls_file ca.crt)" "$authority" "the authority after an upgrade"
}

leading_pod() {
    field lease/plimsoll-scheduler '.spec.holderIdentity | split("_")[0]' --namespace plimsoll
}

bound_count() {
    field pods '[.items[].spec.nodeName | values] | length'
}

# It holds ten pods. Its allocatable holds none, in case an extender hears of the report late.
create_reported_node() {
    create_node "$1" '.status.capacity["ephemeral-storage"] = "1Gi"'
    publish_report "$1" 31
}

# submit_some FIRST LAST
submit_some() {
    waiting_pod_json pod plimsoll "scratch(\"3Gi\") | range($1; $2 + 1) as \$i | .metadata.name += \"-\(\$i)\"" |
        kubectl create -f - >/dev/null
}

test_a_standby_finishes_a_burst_and_overfills_no_node() {
    local leader killed_at before
    create_reported_node left
    create_reported_node right
    defer kubectl delete nodes left right
    defer remove_pods --all
    wait_for_field pdb/plimsoll-extender .status.disruptionsAllowed 1 --namespace plimsoll
    leader=$(leading_pod)

    submit_some 1 8
    crash_pod "$leader"
    killed_at=$SECONDS before=$(bound_count)
    submit_some 9 30
    wait_until prints 20 bound_count
    assert_between "$before" 0 8
    echo "all that fit were placed $((SECONDS - killed_at)) s after the kill"
    holds_for 2 prints '[10,10]' field pods '[.items[].spec.nodeName | values] | group_by(.) | map(length)'
    refute prints "$leader" leading_pod
}

test_a_hung_extender_is_replaced() {
    local leader frozen_at
    create_reported_node roomy
    defer kubectl delete node roomy
    defer remove_pods --all
    wait_for_field pdb/plimsoll-extender .status.disruptionsAllowed 1 --namespace plimsoll
    leader=$(leading_pod)

    freeze_container "$(field "pod/$leader" '.status.initContainerStatuses[0].containerID' --namespace plimsoll)"
    frozen_at=$SECONDS
    submit_some 1 12
    wait_until prints 10 bound_count
    echo "all that fit were placed $((SECONDS - frozen_at)) s after the hang"
    wait_for_field "pod/$leader" '.status.initContainerStatuses[0] | .restartCount > 0 and .ready' true \
        --namespace plimsoll
    assert_equal "$(bound_count)" 10
}

test_doctor_notices_that_no_extender_runs() {
    kubectl scale --namespace plimsoll deployment/plimsoll-extender --replicas 0
    wait_for_field deployment/plimsoll-extender .status.readyReplicas null --namespace plimsoll
    capture "$PLIMSOLL" doctor --cluster
    assert_status 1
    assert_contains "$stdout" 'replicas that are ready: 0 of 0'
}

# The lab has no kube-proxy, so the pod's address stands in for the Service's.
restart_scheduler_with_stanza() {
    local file address
    for file in ca.crt client.crt client.key; do
        tls_file "$file" >"$SCRATCH/$file"
    done
    address=$(field endpointslices '.items[].endpoints[] | select(.conditions.ready) | .addresses[0]' \
        --namespace plimsoll --selector kubernetes.io/service-name=plimsoll-extender)
    cat >"$SCRATCH/scheduler.yaml" <<YAML
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: "$LAB_STATE/pki/scheduler.conf"}
leaderElection: {leaderElect: false}
$(sed "s|EXTENDER_ADDRESS|$address|; s|/etc/kubernetes/plimsoll|$SCRATCH|" deploy/extender-stanza.yaml)
YAML
    lab stop scheduler
    defer lab start scheduler
    lab spawn stanza-scheduler kube-scheduler --config "$SCRATCH/scheduler.yaml" --secure-port 0
    defer lab stop stanza-scheduler
}

test_stanza_covers_every_pod_and_never_blocks_scheduling() {
    lab install --values tests/cluster/every-value.yaml --set extender.replicas=1
    wait_for_field endpointslices '[.items[].endpoints[]?.conditions.ready]' '[true]' \
        --namespace plimsoll --selector kubernetes.io/service-name=plimsoll-extender
    wait_for_field resourcequota/plimsoll-critical-pods '.status.used.pods | tonumber >= 2' true --namespace plimsoll
    restart_scheduler_with_stanza
    create_asking huge 1Ti default-scheduler
    create_asking small 1Gi default-scheduler
    wait_for_refusal huge 'too little disk headroom'
    wait_for_binding small

    kubectl delete --namespace plimsoll deployment/plimsoll-extender --cascade=foreground
    create_asking unchecked 1Ti default-scheduler
    wait_for_binding unchecked
}

run_cases test_chart_scheduler_places_pods_that_opt_in \
    test_a_standby_finishes_a_burst_and_overfills_no_node test_a_hung_extender_is_replaced \
    test_doctor_notices_that_no_extender_runs test_stanza_covers_every_pod_and_never_blocks_scheduling
