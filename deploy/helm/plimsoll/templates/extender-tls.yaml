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
  {{- /* A burst of binds opens many connections, and ECDSA signs far faster than RSA. */}}
  {{- $ca := genCAWithKey "plimsoll-extender-ca" $days (genPrivateKey "ecdsa") }}
  {{- $server := genSignedCertWithKey $host nil (list $host) $days $ca (genPrivateKey "ecdsa") }}
  {{- $client := genSignedCertWithKey "kube-scheduler" nil nil $days $ca (genPrivateKey "ecdsa") }}
  ca.crt: {{ b64enc $ca.Cert }}
  tls.crt: {{ b64enc $server.Cert }}
  tls.key: {{ b64enc $server.Key }}
  client.crt: {{ b64enc $client.Cert }}
  client.key: {{ b64enc $client.Key }}
  {{- end }}
{{- end }}
