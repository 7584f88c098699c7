# Kubernetes inside the lab, on the stock paths.

readonly KUBELET_CONFIG=/var/lib/kubelet/config.yaml

# write_kubelet_config JSON: the lab's settings, with JSON merged over them.
write_kubelet_config() {
    jq --arg pki "$PKI" --argjson files "$(ulimit -Hn)" --argjson changes "$1" '. * {
        authentication: {x509: {clientCAFile: "\($pki)/ca.crt"}},
        tlsCertFile: "\($pki)/kubelet.crt",
        tlsPrivateKeyFile: "\($pki)/kubelet.key",
        maxOpenFiles: $files
    } * $changes' "$ROOT/tests/lab/config/kubelet.json" >"$KUBELET_CONFIG"
}

import_images() {
    local archive
    for archive; do
        ctr --namespace k8s.io images import "$archive" >/dev/null
    done
}

load_images() {
    import_images "$@"
    ! has_guest || load_guest_images "$@"
}

spawn_apiserver() {
    spawn_service etcd etcd --data-dir /run/lab/etcd \
        --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379 \
        --listen-peer-urls http://127.0.0.1:2380
    spawn_service apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 \
        --advertise-address "$NODE_IP" --secure-port 443 --service-cluster-ip-range 10.96.0.0/16 \
        --tls-cert-file "$PKI/apiserver.crt" --tls-private-key-file "$PKI/apiserver.key" \
        --client-ca-file "$PKI/ca.crt" --authorization-mode Node,RBAC \
        --enable-admission-plugins NodeRestriction --allow-privileged \
        --feature-gates MutatingAdmissionPolicy=true \
        --runtime-config admissionregistration.k8s.io/v1beta1=true \
        --service-account-issuer https://kubernetes.default.svc \
        --service-account-key-file "$PKI/service-accounts.crt" \
        --service-account-signing-key-file "$PKI/service-accounts.key" \
        --kubelet-client-certificate "$PKI/admin.crt" --kubelet-client-key "$PKI/admin.key" \
        --kubelet-preferred-address-types InternalIP
}

spawn_api_clients() {
    spawn_service controller-manager kube-controller-manager \
        --kubeconfig "$PKI/controller-manager.conf" --leader-elect=false --secure-port 0 \
        --use-service-account-credentials --root-ca-file "$PKI/ca.crt" \
        --service-account-private-key-file "$PKI/service-accounts.key" \
        --flex-volume-plugin-dir /run/lab/flex --kube-api-qps 200 --kube-api-burst 400 \
        --node-monitor-grace-period 1h # No kubelet renews the Nodes that tests make up.
    spawn_service scheduler kube-scheduler --kubeconfig "$PKI/scheduler.conf" \
        --leader-elect=false --secure-port 0
    spawn_service kubelet kubelet --config "$KUBELET_CONFIG" --kubeconfig "$PKI/kubelet.conf" \
        --node-ip "$NODE_IP" -v 2
}

# node_takes_pods NAME
node_takes_pods() {
    kubectl get node "$1" -o json |
        jq -e '.spec.taints == null and any(.status.conditions[]; .type == "Ready" and .status == "True")'
}

# start_cluster KUBELET_JSON NODES
start_cluster() {
    (($2 == 1)) || boot_guest
    mkdir -p /var/lib/kubelet/static-pods /run/lab/cni
    cp "$ROOT/tests/lab/config/network.conflist" /run/lab/cni
    write_kubelet_config "$1"
    spawn_apiserver
    spawn_service containerd containerd --config "$ROOT/tests/lab/config/containerd.toml"
    await_service containerd
    import_images "$ROOT"/build/test-images/*.tar
    await_service apiserver
    spawn_api_clients
    retry 180 node_takes_pods "$NODE"
    retry 120 kubectl get serviceaccount/default configmap/kube-root-ca.crt
    (($2 == 1)) || await_guest
}

# install_chart [HELM_OPTION...]: values that are not given return to their defaults.
install_chart() {
    local image=$ROOT/build/image.tar workload
    load_images "$image"
    kubectl apply --server-side --force-conflicts -f "$ROOT/deploy/helm/plimsoll/crds" >/dev/null
    # The checksum replaces the pods when the binary has changed under the same tag. The controller
    # runs only for tests that ask for it: the others count the node's pods, or start their own.
    helm upgrade --install plimsoll "$ROOT/deploy/helm/plimsoll" --reset-values --set history.enabled=false \
        --namespace plimsoll --create-namespace \
        --set-string "podAnnotations.image=$(cksum <"$image")" "$@" >/dev/null
    for workload in $(kubectl --namespace plimsoll get daemonsets,deployments -o name); do
        kubectl --namespace plimsoll rollout status --timeout 6m "$workload" >/dev/null
    done
}

# Packs this Kubernetes release's scheduler as localhost/kube-scheduler:lab.
load_scheduler_image() {
    "$ROOT/deploy/image/pack.sh" /run/lab/scheduler.tar localhost/kube-scheduler:lab {} \
        "$(command -v kube-scheduler)"
    load_images /run/lab/scheduler.tar
    rm /run/lab/scheduler.tar
}
