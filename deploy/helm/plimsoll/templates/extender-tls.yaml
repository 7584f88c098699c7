{{- if and (or .Values.extender.enabled .Values.scheduler.enabled) (not .Values.extender.tlsSecret) -}}
apiVersion: v1
kind: Secret
metadata:
  name: plimsoll-extender-tls
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "plimsoll.labels" "extender" | nindent 4 }}
type: kubernetes.io/tls
data:
  {{- /* An upgrade keeps the certificates, since schedulers hold copies of them. */}}
  {{- with lookup "v1" "Secret" .Release.Namespace "plimsoll-extender-tls" }}
  {{- toYaml .data | nindent 2 }}
  {{- else }}
  {{- $days := 3650 }}
  {{- $host := printf "plimsoll-extender.%s.svc" .Release.Namespace }}
  {{- $ca := genCA "plimsoll-extender-ca" $days }}
  {{- $server := genSignedCert $host nil (list $host) $days $ca }}
  {{- $client := genSignedCert "kube-scheduler" nil nil $days $ca }}
  ca.crt: {{ b64enc $ca.Cert }}
  tls.crt: {{ b64enc $server.Cert }}
  tls.key: {{ b64enc $server.Key }}
  client.crt: {{ b64enc $client.Cert }}
  client.key: {{ b64enc $client.Key }}
  {{- end }}
{{- end }}
