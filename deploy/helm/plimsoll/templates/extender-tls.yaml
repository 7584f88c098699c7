{{- /*
A Job makes the certificates in the cluster, so that the chart renders the same every time and no key
passes through a repository. It leaves a Secret that exists alone, since schedulers hold copies.
*/ -}}
{{- if and (or .Values.extender.enabled .Values.scheduler.enabled) (not .Values.extender.tlsSecret) }}
{{- $secret := lookup "v1" "Secret" .Release.Namespace "plimsoll-extender-tls" }}
{{- $metadata := dict
  "name" "plimsoll-certificates"
  "namespace" .Release.Namespace
  "labels" (include "plimsoll.labels" "certificates" | fromYaml)
  "annotations" (dict
    "helm.sh/hook" "pre-install,pre-upgrade"
    "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded") }}
{{- if not $secret }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- toYaml $metadata | nindent 2 }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $metadata.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $metadata.name }}, namespace: {{ .Release.Namespace }}}
---
{{ include "plimsoll.job" (list . $metadata .Values.extender (list "certificates")) }}
{{- else if dig "metadata" "annotations" "meta.helm.sh/release-name" "" $secret | eq .Release.Name }}
{{- /* Helm would delete a Secret of its own that the chart left out. */}}
apiVersion: v1
kind: Secret
metadata:
  name: plimsoll-extender-tls
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "plimsoll.labels" "extender" | nindent 4 }}
{{ pick $secret "type" "data" | toYaml }}
{{- end }}
{{- end }}
