{{- if or .Values.extender.enabled .Values.scheduler.enabled -}}
{{ include "plimsoll.account" (list . "extender") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-extender
  labels:
    {{- include "plimsoll.labels" "extender" | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes, pods, persistentvolumes, persistentvolumeclaims]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes, csidrivers, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [plimsoll.dev]
    resources: [nodestoragereports, workloadstoragehistories]
    verbs: [list, watch]
  # An annotation wakes a refused pod when space comes free.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  {{- if .Values.scheduler.enabled }}
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
---
{{ include "plimsoll.binding" (list . "extender" "plimsoll-scheduler" "system:kube-scheduler") }}
---
{{ include "plimsoll.binding" (list . "extender" "plimsoll-volume-scheduler" "system:volume-scheduler") }}
---
{{ include "plimsoll.election" (list . "extender" "plimsoll-scheduler") }}
  {{- end }}
{{- end }}
