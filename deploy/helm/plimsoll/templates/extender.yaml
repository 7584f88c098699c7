{{- if or .Values.extender.enabled .Values.scheduler.enabled }}
{{- $extender := .Values.extender }}
{{- $scheduler := .Values.scheduler }}
{{- $confined := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: plimsoll-extender
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "plimsoll.labels" "extender" | nindent 4 }}
spec:
  # Reservations live in memory: two extenders would promise the same space twice.
  replicas: 1
  strategy:
    type: Recreate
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
        plimsoll.dev/scheduler-config: {{ include (print .Template.BasePath "/scheduler-config.yaml") . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: plimsoll-extender
      enableServiceLinks: false
      {{- include "plimsoll.placement" $extender | trim | nindent 6 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: extender
          {{- include "plimsoll.image" . | nindent 10 }}
          args:
            - extender
            {{- include "plimsoll.flags" (dict
              "listen" ":8443"
              "metrics-listen" ":9746"
              "tls-cert-file" "/etc/plimsoll/tls/tls.crt"
              "tls-key-file" "/etc/plimsoll/tls/tls.key"
              "client-ca-file" "/etc/plimsoll/tls/ca.crt"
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
          {{- include "plimsoll.probes" . | nindent 10 }}
          resources:
            {{- toYaml $extender.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            {{- toYaml $confined | nindent 12 }}
          volumeMounts:
            - {name: tls, mountPath: /etc/plimsoll/tls, readOnly: true}
        {{- if $scheduler.enabled }}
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
          livenessProbe:
            httpGet: {path: /livez, port: 10259, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml $scheduler.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            {{- toYaml $confined | nindent 12 }}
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
  selector:
    {{- include "plimsoll.labels" "extender" | nindent 4 }}
  ports:
    - {name: https, port: 8443, targetPort: https}
    - {name: metrics, port: 9746, targetPort: metrics}
{{- end }}
