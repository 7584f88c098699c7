{{- /*
A controller that is stopped lifts the taints itself, but Helm takes its rights away at the same
moment. So this Job, with rights of its own, follows an uninstall and an upgrade that turns it off.
*/ -}}
{{- $installed := lookup "apps/v1" "Deployment" .Release.Namespace "plimsoll-controller" }}
{{- if or .Values.taint.enabled (toJson $installed | contains "\"--taint\"") }}
{{- $metadata := dict
  "name" "plimsoll-taint-cleanup"
  "labels" (include "plimsoll.labels" "taint-cleanup" | fromYaml)
  "annotations" (dict
    "helm.sh/hook" (ternary "post-delete" "post-upgrade" .Values.taint.enabled)
    "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded") -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace }}
  {{- toYaml $metadata | nindent 2 }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $metadata.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $metadata.name }}, namespace: {{ .Release.Namespace }}}
---
{{ include "plimsoll.job" (list . $metadata .Values.controller (list "controller" "--lift-taints")) }}
{{- end }}
