{{- if .Values.serviceMonitor.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: plimsoll-agent
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "plimsoll.labels" "agent" | nindent 4 }}
spec:
  clusterIP: None
  # An agent that is not ready has the most to say.
  publishNotReadyAddresses: true
  selector:
    {{- include "plimsoll.labels" "agent" | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.agent.port }}, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: plimsoll
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "plimsoll.labels" "monitoring" | nindent 4 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: plimsoll
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
      # namespace, pod and container name what is measured, not the agent that measured it.
      honorLabels: true
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: node
      {{- $rules := .Values.serviceMonitor.metricRelabelings | default list }}
      {{- if .Values.serviceMonitor.minimal }}
      {{- $queries := print (.Files.Get "files/alerts.yaml") (.Files.Get "files/dashboard.json") }}
      {{- $used := regexFindAll "plimsoll_[a-z0-9_]+" $queries -1 | uniq | sortAlpha | join "|" }}
      {{- $keep := dict "action" "keep" "sourceLabels" (list "__name__") "regex" $used }}
      {{- /* This has a series for each scope, and only those that are walked are asked for. */}}
      {{- $drop := dict "action" "drop" "sourceLabels" (list "__name__" "meter") "regex" "plimsoll_scope_meter_info;bpf" }}
      {{- $rules = concat (list $keep $drop) $rules }}
      {{- end }}
      {{- with $rules }}
      metricRelabelings:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: plimsoll
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "plimsoll.labels" "monitoring" | nindent 4 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- .Files.Get "files/alerts.yaml" | trim | nindent 2 }}
    {{- if or .Values.extender.enabled .Values.scheduler.enabled }}
    # Lets PlimsollExtenderNotReady fire for as long as no extender is scraped.
    - name: plimsoll-installed
      rules:
        - {record: "plimsoll:extender_expected", expr: vector(1)}
    {{- end }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: plimsoll-dashboard
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "plimsoll.labels" "monitoring" | nindent 4 }}
    {{- with .Values.dashboard.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
data:
  plimsoll.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
