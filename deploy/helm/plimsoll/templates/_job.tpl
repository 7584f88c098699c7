{{/*
Takes (list ROOT METADATA VALUES ARGUMENTS), and runs plimsoll once, under the account that METADATA
names and where a component's VALUES place it. A Job cannot be changed, so for `kubectl apply` its
name follows what it holds.
*/}}
{{- define "plimsoll.job" -}}
{{- $metadata := index . 1 -}}
{{- $pod := include "plimsoll.jobPod" . -}}
{{- $name := printf "%s-%.8s" $metadata.name (sha256sum $pod) -}}
apiVersion: batch/v1
kind: Job
metadata:
  {{- merge (dict "name" $name "namespace" (first .).Release.Namespace) $metadata | toYaml | nindent 2 }}
spec:
  template:
    {{- $pod | nindent 4 }}
{{- end }}

{{- define "plimsoll.jobPod" -}}
{{- $root := first . -}}
{{- $metadata := index . 1 -}}
{{- $values := index . 2 -}}
metadata:
  labels:
    {{- merge dict $metadata.labels ($root.Values.podLabels | default dict) | toYaml | nindent 4 }}
  {{- with $root.Values.podAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: {{ $metadata.name }}
  restartPolicy: OnFailure
  {{- /* The quota that admits a critical pod comes and goes with the release. */}}
  {{- include "plimsoll.tolerantPlacement" (omit $values "priorityClassName") | nindent 2 }}
  {{- include "plimsoll.unprivilegedPod" $root | nindent 2 }}
  containers:
    - name: {{ last . | first }}
      {{- include "plimsoll.image" $root | nindent 6 }}
      args: {{ last . | toJson }}
      resources:
        {{- toYaml $values.resources | nindent 8 }}
      {{- include "plimsoll.unprivilegedContainer" $root | nindent 6 }}
{{- end }}
