# Made-up nodes and reports, and a real kube-scheduler that calls the extender. Runs in a lab.

readonly PKI=$LAB_STATE/pki
readonly EXTENDER=https://127.0.0.1:8443 EXTENDER_STATUS=http://127.0.0.1:9746

# Without admission's taint, made-up nodes take pods at once.
untaint_nodes() {
    kubectl patch nodes "$@" --type merge --patch '{"spec": {"taints": null}}' >/dev/null
}

install_report_type() {
    kubectl apply -f deploy/helm/plimsoll/crds >/dev/null
    wait_until kubectl get nodestoragereports
}

# start_extender [FLAG...]: the API server's certificate serves for it too, as the scheduler is
# told that name.
# shellcheck disable=SC2120
start_extender() {
    lab spawn extender "$PLIMSOLL" extender --kubeconfig "$PKI/admin.conf" \
        --tls-cert-file "$PKI/apiserver.crt" --tls-key-file "$PKI/apiserver.key" \
        --client-ca-file "$PKI/ca.crt" --client-name system:kube-scheduler \
        --metrics-listen "${EXTENDER_STATUS#http://}" "$@"
}

extender_is_ready() {
    curl --silent --fail "$EXTENDER_STATUS/readyz"
}

# start_scheduler NAME JQ_FILTER [OPTION...]: the filter edits its configuration, and may use
# `extenders` for the chart's entries, or `extender` for the first, which does not bind.
start_scheduler() {
    jq -n --arg name "$1" --arg pki "$PKI" --arg url "$EXTENDER" '
        def client: {
            urlPrefix: $url, nodeCacheCapable: true, httpTimeout: "10s", enableHTTPS: true,
            tlsConfig: {serverName: "kubernetes.default.svc", caFile: "\($pki)/ca.crt",
                        certFile: "\($pki)/scheduler.crt", keyFile: "\($pki)/scheduler.key"}};
        def extender: client + {
            filterVerb: "filter", prioritizeVerb: "prioritize", preemptVerb: "preempt", weight: 2};
        def extenders: [extender, client + {bindVerb: "bind"}];
        {apiVersion: "kubescheduler.config.k8s.io/v1", kind: "KubeSchedulerConfiguration",
         clientConnection: {kubeconfig: "\($pki)/scheduler.conf"},
         leaderElection: {leaderElect: false}, profiles: [{schedulerName: $name}]} | '"$2" \
        >"/run/lab/$1.json"
    lab spawn "$1" kube-scheduler --config "/run/lab/$1.json" --secure-port 0 "${@:3}"
}

# create_node NAME [JQ_FILTER]: one that only this case's pods select.
create_node() {
    jq -n --arg name "$1" --arg case "$NAMESPACE" '
        {apiVersion: "v1", kind: "Node", metadata: {$name, labels: {$case}},
         status: {capacity: {cpu: "64", memory: "256Gi", "ephemeral-storage": "100Gi", pods: "110"},
                  conditions: [{type: "Ready", status: "True"}]}} | '"${2:-.}" |
        kubectl create -f - >/dev/null
    untaint_nodes "$1"
}

# publish_report NODE HEADROOM_GIB [JQ_FILTER]: a 100Gi disk, with a threshold of 10Gi.
publish_report() {
    local report
    report=$(kubectl get node "$1" -o json | jq --argjson headroom "$2" --argjson Gi $((1 << 30)) '
        {apiVersion: "plimsoll.dev/v1alpha1", kind: "NodeStorageReport",
         metadata: {name: .metadata.name},
         status: {nodeUID: .metadata.uid, observedAt: (now | todate),
                  expiresAt: (now + 3600 | todate),
                  filesystems: [{device: "8:0", roles: ["nodefs", "imagefs"],
                                 capacityBytes: (100 * $Gi), availableBytes: (($headroom + 10) * $Gi),
                                 evictionThreshold: {bytes: (10 * $Gi)}}]}} | '"${3:-.}")
    kubectl apply --server-side -f - <<<"$report" >/dev/null
    kubectl apply --server-side --subresource status -f - <<<"$report" >/dev/null
}

# call_extender VERB [CURL_OPTION...]: as the scheduler, with the body on standard input.
call_extender() {
    curl --silent --show-error --cacert "$PKI/ca.crt" --data-binary @- \
        --cert "$PKI/scheduler.crt" --key "$PKI/scheduler.key" "${@:2}" \
        --connect-to "::${EXTENDER#https://}" "https://kubernetes.default.svc/$1"
}

# waiting_pod_json NAME SCHEDULER [JQ_FILTER]: in the filter, `scratch(SIZE)` adds an emptyDir,
# `claim(NAME)` a claim, and `new_volume(NAME; SIZE)` a claim template of the class $NAMESPACE.
waiting_pod_json() {
    pod_json "$1" 'sleep 3600' "
        def scratch(size): .spec.volumes += [{name: \"scratch\", emptyDir: {sizeLimit: size}}];
        def claim(name): .spec.volumes += [{name: name, persistentVolumeClaim: {claimName: name}}];
        def new_volume(name; size): .spec.volumes += [{name: name, ephemeral: {volumeClaimTemplate: {spec: {
            storageClassName: \"$NAMESPACE\", accessModes: [\"ReadWriteOnce\"],
            resources: {requests: {storage: size}}}}}}];
        .spec.schedulerName = \"$2\" | .spec.nodeSelector.case = \"$NAMESPACE\" | ${3:-.}"
}

submit() {
    waiting_pod_json "$@" | kubectl create -f - >/dev/null
}

wait_for_node_of() {
    wait_for_field "pod/$1" .spec.nodeName "$2"
}

# wait_for_refusal POD TEXT
wait_for_refusal() {
    wait_for_field "pod/$1" "any(.status.conditions[]?; .message // \"\" | contains(\"$2\"))" true
}

remove_pods() {
    kubectl delete pods "$@" --force --grace-period 0 &>/dev/null
}

# freeze_container ID: as a pod's status gives it.
freeze_container() {
    kill -STOP "$(<"/run/containerd/io.containerd.runtime.v2.task/k8s.io/${1#*://}/init.pid")"
}

# crash_pod NAME: one of Plimsoll's, as when its node dies. Its processes stop where they are,
# and nothing gives a Lease back.
crash_pod() {
    local id containers='(.status | .containerStatuses[], .initContainerStatuses[]?)'
    # A process can take a Lease before the kubelet has reported its container.
    wait_for_field "pod/$1" "all($containers; .state.running)" true --namespace plimsoll
    for id in $(field "pod/$1" "$containers.containerID" --namespace plimsoll); do
        freeze_container "$id"
    done
    kubectl delete pod --namespace plimsoll "$1" --force --grace-period 0
}

# create_volume NAME SOURCE_JSON: a PersistentVolume, and a claim of the same name bound to it.
create_volume() {
    jq -n --arg name "$1" --arg namespace "$NAMESPACE" --argjson source "$2" '
        {accessModes: ["ReadWriteOnce"], storageClassName: ""} as $both |
        {apiVersion: "v1", kind: "PersistentVolume", metadata: {name: "\($namespace)-\($name)"},
         spec: ($both + $source + {capacity: {storage: "1Gi"}, claimRef: {$name, $namespace}})},
        {apiVersion: "v1", kind: "PersistentVolumeClaim",
         metadata: {$name},
         spec: ($both + {volumeName: "\($namespace)-\($name)", resources: {requests: {storage: "1Gi"}}})}' |
        kubectl create -f - >/dev/null
    wait_for_field "pvc/$1" .status.phase Bound
}

# create_attachment VOLUME NODE DRIVER JQ_STATUS: for one that create_volume made.
create_attachment() {
    kubectl create -f - >/dev/null <<<"{apiVersion: storage.k8s.io/v1, kind: VolumeAttachment,
        metadata: {name: $1},
        spec: {attacher: $3, nodeName: $2, source: {persistentVolumeName: $NAMESPACE-$1}}}"
    kubectl patch volumeattachment "$1" --subresource status --type merge \
        --patch "$(jq -n "{status: $4}")" >/dev/null
}

# create_csi_node NODE DRIVER LIMIT [JQ_FILTER]
create_csi_node() {
    jq -n --arg name "$1" --arg driver "$2" --argjson count "$3" '
        {apiVersion: "storage.k8s.io/v1", kind: "CSINode", metadata: {$name},
         spec: {drivers: [{name: $driver, nodeID: $name, allocatable: {$count}}]}} | '"${4:-.}" |
        kubectl create -f - >/dev/null
}
