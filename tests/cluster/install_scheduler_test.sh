#!/bin/bash
# The two ways to put the extender to work: the chart's scheduler, and the stanza for one's own.
. "$(dirname "$0")/../lib/cluster.sh"
use_lab

# create_asking NAME SIZE SCHEDULER: only the extender looks at a sizeLimit.
create_asking() {
    create_pod "$1" 'sleep 1000' \
        ".spec.schedulerName = \"$3\" | .spec.volumes = [{name: \"scratch\", emptyDir: {sizeLimit: \"$2\"}}]"
}

wait_for_refusal() {
    wait_for_field "pod/$1" '.status.conditions[]? | select(.type == "PodScheduled") | .reason' Unschedulable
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
    wait_for_refusal huge
    wait_for_binding small
    wait_for_binding control
    assert_lacks "$(kubectl logs --namespace plimsoll deployment/plimsoll-extender --all-containers)" \
        "is forbidden"

    authority=$(tls_file ca.crt)
    lab install "${options[@]}"
    assert_equal "$(tls_file ca.crt)" "$authority" "the authority after an upgrade"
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
    lab install --values tests/cluster/every-value.yaml
    wait_for_field endpointslices '[.items[].endpoints[]?.conditions.ready]' '[true]' \
        --namespace plimsoll --selector kubernetes.io/service-name=plimsoll-extender
    wait_for_field resourcequota/plimsoll-critical-pods '.status.used.pods | tonumber >= 2' true --namespace plimsoll
    restart_scheduler_with_stanza
    create_asking huge 1Ti default-scheduler
    create_asking small 1Gi default-scheduler
    wait_for_refusal huge
    wait_for_binding small

    kubectl delete --namespace plimsoll deployment/plimsoll-extender --cascade=foreground
    create_asking unchecked 1Ti default-scheduler
    wait_for_binding unchecked
}

run_cases test_chart_scheduler_places_pods_that_opt_in \
    test_stanza_covers_every_pod_and_never_blocks_scheduling
