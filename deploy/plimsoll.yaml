# Rendered from deploy/helm/plimsoll by `make manifest`.
apiVersion: v1
kind: Namespace
metadata:
  name: plimsoll
  labels:
    # The agent needs hostPID and capabilities that the baseline profile refuses.
    pod-security.kubernetes.io/enforce: privileged
---
# Source: plimsoll/templates/agent-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: plimsoll-agent
  namespace: plimsoll
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: agent
---
# Source: plimsoll/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-agent
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: agent
rules:
  # Limits, modes and blockers.
  - apiGroups: [""]
    resources: [pods, namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # Eviction. The admission policy confines the first two to the agent's node.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # The node's report.
  - apiGroups: [plimsoll.dev]
    resources: [nodestoragereports]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [plimsoll.dev]
    resources: [nodestoragereports/status]
    verbs: [patch]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, volumeattachments]
    verbs: [get]
  # Deciding who may see file names.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
# Source: plimsoll/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-agent
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: plimsoll-agent
subjects:
  - kind: ServiceAccount
    name: plimsoll-agent
    namespace: plimsoll
---
# Source: plimsoll/templates/agent.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: plimsoll-agent
  namespace: plimsoll
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: plimsoll
      app.kubernetes.io/component: agent
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app.kubernetes.io/name: plimsoll
        app.kubernetes.io/component: agent
    spec:
      serviceAccountName: plimsoll-agent
      # The agent sees the node through /proc/1/root. It mounts no host path, so it never keeps a
      # dead container's disk in use.
      hostPID: true
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-node-critical
      tolerations:
      - operator: Exists
      containers:
        - name: agent
          image: "localhost/plimsoll:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - agent
            - "--count=held"
            - "--eviction-method=status"
            - "--listen=:9745"
            - "--log-format=text"
            - "--log-level=info"
            - "--meter=auto"
            - "--mode=enforce"
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: POD_UID
              valueFrom:
                fieldRef: {fieldPath: metadata.uid}
          ports:
            - {name: metrics, containerPort: 9745}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 10m
              memory: 64Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            # Kubernetes gives added capabilities to root alone.
            runAsUser: 0
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            # The runtime's default profile refuses /proc/PID/root of the host's processes.
            appArmorProfile: {type: Unconfined}
            # container_t may neither load probes nor read other pods' files.
            seLinuxOptions: {type: spc_t}
            capabilities:
              drop: [ALL]
              add:
                - BPF # Load the probes and their maps.
                - PERFMON # Attach to tracepoints and read inodes there.
                - SYS_ADMIN # Read the BTF of filesystem modules. Dropped once the probes are loaded.
                - DAC_READ_SEARCH # Measure directories that belong to any user.
                - SYS_PTRACE # Follow /proc/1/root, and see who holds an unlinked file.
                - CHECKPOINT_RESTORE # Measure unlinked files that only a mapping holds.
                - KILL # Stop the processes of an evicted pod.
---
# Source: plimsoll/templates/admission-policy.yaml
# RBAC cannot say "its own node". A pod's token names its node, and this compares the two.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: plimsoll-agent-own-node
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: agent
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE, DELETE]
        resources: [pods, pods/status]
      - apiGroups: [plimsoll.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [nodestoragereports, nodestoragereports/status]
  matchConditions:
    - name: is-agent
      expression: request.userInfo.username == "system:serviceaccount:plimsoll:plimsoll-agent"
  variables:
    - name: own
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"][?0].orValue("")
    - name: target
      expression: 'request.resource.resource == "pods" ? oldObject.spec.?nodeName.orValue("") : request.name'
  validations:
    - expression: variables.own != "" && variables.own == variables.target
      reason: Forbidden
      messageExpression: >-
        "the agent of node '" + variables.own + "' may not change an object of node '" + variables.target + "'"
---
# Source: plimsoll/templates/admission-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: plimsoll-agent-own-node
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: agent
spec:
  policyName: plimsoll-agent-own-node
  validationActions: [Deny]
