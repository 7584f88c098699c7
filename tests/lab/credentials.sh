# The lab's certificate authority, and a certificate and kubeconfig for each component.

PKI=$LAB_STATE/pki

# new_certificate NAME SUBJECT [OPENSSL_OPTION...]
new_certificate() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 \
        -keyout "$PKI/$1.key" -out "$PKI/$1.crt" -subj "$2" "${@:3}" 2>>"$LAB_STATE/log/openssl.log"
}

# issue NAME SUBJECT [ALTERNATIVE_NAMES]
issue() {
    new_certificate "$1" "$2" -CA "$PKI/ca.crt" -CAkey "$PKI/ca.key" \
        -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth,clientAuth \
        ${3:+-addext "subjectAltName=$3"}
    cat >"$PKI/$1.conf" <<KUBECONFIG
apiVersion: v1
kind: Config
current-context: lab
contexts:
- name: lab
  context: {cluster: lab, user: $1, namespace: default}
clusters:
- name: lab
  cluster: {server: "https://$NODE_IP:443", certificate-authority: "$PKI/ca.crt"}
users:
- name: $1
  user: {client-certificate: "$PKI/$1.crt", client-key: "$PKI/$1.key"}
KUBECONFIG
}

create_credentials() {
    mkdir -m 700 "$PKI"
    new_certificate ca /CN=lab-ca
    new_certificate service-accounts /CN=service-accounts
    issue apiserver /CN=kube-apiserver "IP:$NODE_IP,IP:$API_SERVICE_IP,DNS:kubernetes.default.svc"
    issue admin /O=system:masters/CN=admin
    issue controller-manager /CN=system:kube-controller-manager
    issue scheduler /CN=system:kube-scheduler
    issue kubelet "/O=system:nodes/CN=system:node:$NODE" "IP:$NODE_IP"
    chmod 600 "$PKI"/*.conf
}
