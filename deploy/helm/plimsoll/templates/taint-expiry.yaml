{{- /*
A taint cannot expire, so an agent lifts its own node's once no controller renews the Lease. Only
the admission policy confines the right to that, so without the policy it is not given.
*/ -}}
{{- if and .Values.taint.enabled .Values.admissionPolicy.enabled -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-taint-expiry
  labels:
    {{- include "plimsoll.labels" "agent" | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [plimsoll-controller]
    verbs: [get]
---
{{ include "plimsoll.binding" (list . "agent" "plimsoll-taint-expiry" "plimsoll-taint-expiry") }}
{{- end }}
