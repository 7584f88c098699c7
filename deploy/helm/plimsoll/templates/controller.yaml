{{- if or .Values.history.enabled .Values.taint.enabled }}
{{- $controller := .Values.controller -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: plimsoll-controller
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "plimsoll.labels" "controller" | nindent 4 }}
spec:
  replicas: {{ kindIs "string" $controller.replicas | ternary (ternary 2 1 .Values.taint.enabled) $controller.replicas }}
  selector:
    matchLabels:
      {{- include "plimsoll.labels" "controller" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "plimsoll.labels" "controller" | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: plimsoll-controller
      {{- include "plimsoll.tolerantPlacement" $controller | nindent 6 }}
      {{- include "plimsoll.spread" "controller" | nindent 6 }}
      {{- include "plimsoll.unprivilegedPod" . | nindent 6 }}
      containers:
        - name: controller
          {{- include "plimsoll.image" . | nindent 10 }}
          args:
            - controller
            {{- include "plimsoll.flags" (dict
              "listen" ":9747"
              "keep-history" (ternary .Values.history.keep "0s" .Values.history.enabled)
              "taint" .Values.taint.enabled
              "taint-below" .Values.taint.belowPercent
              "lift-above" .Values.taint.liftAbovePercent
              "max-tainted" .Values.taint.maxNodesPercent
              "log-format" .Values.log.format
              "log-level" .Values.log.level) | trim | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 9747}
          {{- include "plimsoll.probes" . | nindent 10 }}
          resources:
            {{- toYaml $controller.resources | nindent 12 }}
          {{- include "plimsoll.unprivilegedContainer" . | nindent 10 }}
---
{{ include "plimsoll.budget" (list . "controller") }}
---
apiVersion: v1
kind: Service
metadata:
  name: plimsoll-controller
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "plimsoll.labels" "controller" | nindent 4 }}
spec:
  clusterIP: None
  selector:
    {{- include "plimsoll.labels" "controller" | nindent 4 }}
  ports:
    - {name: metrics, port: 9747, targetPort: metrics}
{{- end }}
