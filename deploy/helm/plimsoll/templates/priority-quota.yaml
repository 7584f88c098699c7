{{- if .Values.priorityQuota.enabled -}}
apiVersion: v1
kind: ResourceQuota
metadata:
  name: plimsoll-critical-pods
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "plimsoll.labels" "agent" | nindent 4 }}
spec:
  # It has only to exist. This is more than any cluster has nodes.
  hard: {pods: "1000000"}
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [system-node-critical, system-cluster-critical]
{{- end }}
