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
{{- /* A Job cannot be changed, so for `kubectl apply` its name follows what it holds. */}}
{{- $pod := include "plimsoll.certificatesPod" . }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- merge (dict "name" (printf "%s-%.8s" $metadata.name (sha256sum $pod))) $metadata | toYaml | nindent 2 }}
spec:
  template:
    {{- $pod | nindent 4 }}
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

{{- define "plimsoll.certificatesPod" -}}
metadata:
  labels:
    {{- merge (include "plimsoll.labels" "certificates" | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 4 }}
  {{- with .Values.podAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: plimsoll-certificates
  restartPolicy: OnFailure
  {{- /* The quota that admits a critical pod comes later, with the release. */}}
  {{- include "plimsoll.tolerantPlacement" (omit .Values.extender "priorityClassName") | nindent 2 }}
  {{- include "plimsoll.unprivilegedPod" . | nindent 2 }}
  containers:
    - name: certificates
      {{- include "plimsoll.image" . | nindent 6 }}
      args: [certificates]
      resources:
        {{- toYaml .Values.extender.resources | nindent 8 }}
      {{- include "plimsoll.unprivilegedContainer" . | nindent 6 }}
{{- end }}
