{{- if or .Values.extender.enabled .Values.scheduler.enabled }}
{{- $extender := .Values.extender }}
{{- $scheduler := .Values.scheduler -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: plimsoll-extender
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "plimsoll.labels" "extender" | nindent 4 }}
spec:
  replicas: {{ $extender.replicas }}
  # The defaults. Helm can roll back to another strategy only from one that it has set.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}
  selector:
    matchLabels:
      {{- include "plimsoll.labels" "extender" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "plimsoll.labels" "extender" | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        kubectl.kubernetes.io/default-container: extender
        plimsoll.dev/scheduler-config: {{ include (print .Template.BasePath "/scheduler-config.yaml") . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: plimsoll-extender
      {{- include "plimsoll.tolerantPlacement" $extender | nindent 6 }}
      {{- include "plimsoll.spread" "extender" | nindent 6 }}
      {{- include "plimsoll.unprivilegedPod" . | nindent 6 }}
      {{- if $scheduler.enabled }}
      # As a sidecar, the extender has filled its caches before the scheduler can be elected.
      initContainers:
        - name: extender
          restartPolicy: Always
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            failureThreshold: 600
      {{- else }}
      containers:
        - name: extender
      {{- end }}
          {{- include "plimsoll.image" . | nindent 10 }}
          args:
            - extender
            {{- include "plimsoll.flags" (dict
              "listen" ":8443"
              "metrics-listen" ":9746"
              "tls-cert-file" "/etc/plimsoll/tls/tls.crt"
              "tls-key-file" "/etc/plimsoll/tls/tls.key"
              "client-ca-file" "/etc/plimsoll/tls/ca.crt"
              "scheduler-lease" (ternary "plimsoll-scheduler" "" $scheduler.enabled)
              "shortlist" (ternary $scheduler.shortlist "" $scheduler.enabled)
              "on-stale" $extender.onStale
              "stale-after" $extender.staleAfter
              "log-format" .Values.log.format
              "log-level" .Values.log.level) | trim | nindent 12 }}
            {{- with $extender.extraArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: https, containerPort: 8443}
            - {name: metrics, containerPort: 9746}
          {{- if $scheduler.enabled }}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 5
          # A hung extender goes with its scheduler, which could otherwise win the Lease back in vain.
          {{- include "plimsoll.extenderLiveness" "/healthz" | nindent 10 }}
            terminationGracePeriodSeconds: 1
          {{- else }}
          {{- include "plimsoll.probes" . | nindent 10 }}
          {{- end }}
          resources:
            {{- toYaml $extender.resources | nindent 12 }}
          {{- include "plimsoll.unprivilegedContainer" . | nindent 10 }}
          volumeMounts:
            - {name: tls, mountPath: /etc/plimsoll/tls, readOnly: true}
        {{- if $scheduler.enabled }}
      containers:
        - name: scheduler
          image: {{ required "scheduler.image must name the kube-scheduler image of your cluster's release" $scheduler.image | quote }}
          command:
            - kube-scheduler
            - --config=/etc/plimsoll/scheduler/config.yaml
            # Otherwise it needs a Role in kube-system, only to accept client certificates.
            - --authentication-skip-lookup
            {{- with $scheduler.extraArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: 10259, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 5
          # This asks the extender: without it the scheduler places nothing, and must give up the lead.
          {{- include "plimsoll.extenderLiveness" "/readyz" | nindent 10 }}
          resources:
            {{- toYaml $scheduler.resources | nindent 12 }}
          {{- include "plimsoll.unprivilegedContainer" . | nindent 10 }}
          volumeMounts:
            - {name: tls, mountPath: /etc/plimsoll/tls, readOnly: true}
            - {name: scheduler, mountPath: /etc/plimsoll/scheduler, readOnly: true}
        {{- end }}
      volumes:
        - name: tls
          secret:
            secretName: {{ $extender.tlsSecret | default "plimsoll-extender-tls" | quote }}
        {{- if $scheduler.enabled }}
        - name: scheduler
          configMap:
            name: plimsoll-scheduler
        {{- end }}
---
{{ include "plimsoll.budget" (list . "extender") }}
---
apiVersion: v1
kind: Service
metadata:
  name: plimsoll-extender
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "plimsoll.labels" "extender" | nindent 4 }}
spec:
  {{- with $extender.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  # Reservations live in memory, so a scheduler keeps to one replica.
  sessionAffinity: ClientIP
  selector:
    {{- include "plimsoll.labels" "extender" | nindent 4 }}
  ports:
    - {name: https, port: 8443, targetPort: 8443}
    - {name: metrics, port: 9746, targetPort: 9746}
{{- end }}

{{- /* Gives up after 9 to 11 s of silence, which leaves a standby time to place pods within 20 s. */}}
{{- define "plimsoll.extenderLiveness" -}}
livenessProbe:
  httpGet: {path: {{ . }}, port: 9746}
  periodSeconds: 2
  timeoutSeconds: 3
  failureThreshold: 3
{{- end }}
