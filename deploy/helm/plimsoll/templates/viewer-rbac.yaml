# Rights for `plimsoll top` and `plimsoll explain`. Bind the two Roles to people; docs/commands.md
# says how.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: plimsoll-usage-reader
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "plimsoll.labels" "viewer" | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: plimsoll-file-reader
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "plimsoll.labels" "viewer" | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [plimsoll-viewer]
    verbs: [create]
---
# No pod runs as this account. Its tokens are tickets to one pod's file names.
{{ include "plimsoll.account" (list . "viewer") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-viewer
  labels:
    {{- include "plimsoll.labels" "viewer" | nindent 4 }}
rules:
  # The API server has no such resources. The agents ask whether a ticket's account may get them.
  # Only a ClusterRoleBinding can grant the second.
  - apiGroups: [plimsoll.dev]
    resources: [podfiles, nodefiles]
    verbs: [get]
---
# Whoever may view a namespace may read its workloads' histories, and nothing of any other.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-history-reader
  labels:
    {{- include "plimsoll.labels" "viewer" | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [plimsoll.dev]
    resources: [workloadstoragehistories]
    verbs: [get, list, watch]
---
# Whoever may edit it may start a history afresh.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-history-deleter
  labels:
    {{- include "plimsoll.labels" "viewer" | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [plimsoll.dev]
    resources: [workloadstoragehistories]
    verbs: [delete]
