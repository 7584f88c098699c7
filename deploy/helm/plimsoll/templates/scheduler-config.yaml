{{- if .Values.scheduler.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: plimsoll-scheduler
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "plimsoll.labels" "extender" | nindent 4 }}
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    leaderElection:
      leaderElect: true
      resourceNamespace: {{ .Release.Namespace }}
      resourceName: plimsoll-scheduler
      # Shorter than the defaults, so that pods are placed again within 20 s of a crash.
      leaseDuration: 10s
      renewDeadline: 8s
      retryPeriod: 1s
    percentageOfNodesToScore: {{ .Values.scheduler.percentageOfNodesToScore }}
    profiles:
      - schedulerName: {{ .Values.scheduler.name | quote }}
    extenders:
      - filterVerb: filter
        prioritizeVerb: prioritize
        preemptVerb: preempt
        weight: {{ .Values.scheduler.extenderWeight }}
        {{- include "plimsoll.extenderClient" . | nindent 8 }}
      # Each entry keeps two idle connections. Binds run side by side, and in one entry they would
      # take both, and leave the next pod's filter to wait for a TLS handshake.
      - bindVerb: bind
        {{- include "plimsoll.extenderClient" . | nindent 8 }}
{{- end }}

{{- define "plimsoll.extenderClient" -}}
urlPrefix: https://127.0.0.1:8443
{{- /* Only a binder that cannot be ignored can refuse the excess of a burst. */}}
ignorable: false
nodeCacheCapable: true
httpTimeout: 10s
enableHTTPS: true
tlsConfig:
  serverName: plimsoll-extender.{{ .Release.Namespace }}.svc
  caFile: /etc/plimsoll/tls/ca.crt
  certFile: /etc/plimsoll/tls/client.crt
  keyFile: /etc/plimsoll/tls/client.key
{{- end }}
