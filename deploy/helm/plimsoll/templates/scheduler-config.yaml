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
    # There is one replica.
    leaderElection:
      leaderElect: false
    percentageOfNodesToScore: {{ .Values.scheduler.percentageOfNodesToScore }}
    profiles:
      - schedulerName: {{ .Values.scheduler.name | quote }}
    extenders:
      - urlPrefix: https://127.0.0.1:8443
        filterVerb: filter
        prioritizeVerb: prioritize
        # Only a binder that cannot be ignored can refuse the excess of a burst.
        bindVerb: bind
        ignorable: false
        weight: {{ .Values.scheduler.extenderWeight }}
        nodeCacheCapable: true
        httpTimeout: 10s
        enableHTTPS: true
        tlsConfig:
          serverName: plimsoll-extender.{{ .Release.Namespace }}.svc
          caFile: /etc/plimsoll/tls/ca.crt
          certFile: /etc/plimsoll/tls/client.crt
          keyFile: /etc/plimsoll/tls/client.key
{{- end }}
