#!/bin/bash
# The report comes back after whatever takes it away, and enforcement does not wait for it.
. "$(dirname "$0")/../lib/cluster.sh"
FRESH_LAB=1 use_lab
lab install

readonly REPORT=nsr/$NODE CRD=deploy/helm/plimsoll/crds/nodestoragereports.yaml

wait_for_report_of_node() {
    wait_for_field "$REPORT" '[.metadata.ownerReferences[].uid, .status.nodeUID] | join(" ")' \
        "$(field "node/$NODE" '.metadata.uid + " " + .metadata.uid')"
}

available_mib() {
    field "$REPORT" ".status.filesystems[0].availableBytes / $MiB | floor"
}

test_a_deleted_report_returns() {
    local before
    wait_for_report_of_node
    before=$(field "$REPORT" .metadata.uid)
    kubectl delete "$REPORT" --wait=false
    # Sooner than a heartbeat could.
    WAIT_SECONDS=40 wait_for_field "$REPORT" ".metadata.uid != \"$before\" and has(\"status\")" true
}

test_without_the_crd_pods_are_evicted_and_their_records_wait() {
    kubectl delete -f "$CRD"
    create_pod greedy 'dd if=/dev/zero of=/file bs=1M count=30; exec sleep 1d' \
        'main.resources.limits["ephemeral-storage"] = "10Mi"'
    wait_for_field pod/greedy '.metadata.annotations | has("plimsoll.dev/eviction")' true
    wait_until grep -rq 'Is the NodeStorageReport CRD installed' /var/log/pods/plimsoll_*

    kubectl create -f "$CRD"
    wait_for_field "$REPORT" '.status.evictions[0].pod' greedy
}

test_what_changed_during_an_outage_is_published_after_it() {
    local before
    before=$(available_mib)
    lab stop apiserver
    fallocate --length 500M /var/lib/kubelet/ballast
    defer rm /var/lib/kubelet/ballast
    wait_until grep -rq "cannot publish the node's report: no answer" /var/log/pods/plimsoll_*
    lab start apiserver
    wait_for_field "$REPORT" ".status.filesystems[0].availableBytes < $(((before - 400) * MiB))" true
}

test_a_recreated_node_owns_the_report() {
    local before
    before=$(field "node/$NODE" .metadata.uid)
    kubectl delete "node/$NODE"
    lab restart kubelet
    wait_for_field "node/$NODE" ".metadata.uid != \"$before\"" true
    wait_for_report_of_node
}

run_cases test_a_deleted_report_returns test_a_recreated_node_owns_the_report \
    test_without_the_crd_pods_are_evicted_and_their_records_wait \
    test_what_changed_during_an_outage_is_published_after_it
