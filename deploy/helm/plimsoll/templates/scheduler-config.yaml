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
      - urlPrefix: https://127.0.0.1:8443
        filterVerb: filter
        prioritizeVerb: prioritize
        preemptVerb: preempt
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
