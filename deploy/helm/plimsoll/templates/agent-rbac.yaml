{{ include "plimsoll.account" (list . "agent") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-agent
  labels:
    {{- include "plimsoll.labels" "agent" | nindent 4 }}
rules:
  # Limits, modes and blockers.
  - apiGroups: [""]
    resources: [pods, namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  # The kubelet's thresholds and isolation. Unlike nodes/proxy, this runs nothing on a node.
  - apiGroups: [""]
    resources: [nodes/configz]
    verbs: [get]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # Eviction. The admission policy confines the first two to the agent's node.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch, delete]
  {{- if eq .Values.agent.evictionMethod "api" }}
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  {{- end }}
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # Revising a record, and counting a workload's evictions in an Event on its controller.
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create, patch]
  # A rollout ends a pod's wait.
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get]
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
