{{/* The argument is the component's name. Names are fixed: a cluster has one Plimsoll. */}}
{{- define "plimsoll.labels" -}}
app.kubernetes.io/name: plimsoll
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "plimsoll.image" -}}
{{- $tagged := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) -}}
image: {{ list $tagged .Values.image.digest | compact | join "@" | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* Turns a dict into arguments. "" and false are left out, and true is a bare flag. */}}
{{- define "plimsoll.flags" -}}
{{- range $name, $value := . }}
{{- if and $value (kindIs "bool" $value) }}
- --{{ $name }}
{{- else if or (kindIs "float64" $value) (kindIs "int64" $value) }}
- {{ printf "--%s=%d" $name (int64 $value) | quote }}
{{- else if $value }}
- {{ printf "--%s=%v" $name $value | quote }}
{{- end }}
{{- end }}
{{- end }}

{{/* Where a pod runs. The argument is the component's values. */}}
{{- define "plimsoll.placement" -}}
{{- range $key, $value := pick . "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* Keeps a component's replicas apart, where there are nodes for that. */}}
{{- define "plimsoll.spread" -}}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- include "plimsoll.labels" . | nindent 8 }}
{{- end }}

{{/* Takes (list ROOT COMPONENT). */}}
{{- define "plimsoll.budget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: plimsoll-{{ last . }}
  namespace: {{ (first .).Release.Namespace }}
  labels:
    {{- include "plimsoll.labels" (last .) | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "plimsoll.labels" (last .) | nindent 6 }}
{{- end }}

{{/* Takes (list ROOT COMPONENT LEASE), and lets the component's account use that Lease. */}}
{{- define "plimsoll.election" -}}
{{- $namespace := (first .).Release.Namespace -}}
{{- $name := printf "plimsoll-%s" (index . 1) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels:
    {{- include "plimsoll.labels" (index . 1) | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ last . }}]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels:
    {{- include "plimsoll.labels" (index . 1) | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $namespace }}}
{{- end }}

{{- define "plimsoll.taint" -}}
status-taint.cluster-autoscaler.kubernetes.io/plimsoll-disk
{{- end }}

{{/* The placement of a pod that must run when nodes are tainted. Takes the component's values. */}}
{{- define "plimsoll.tolerantPlacement" -}}
{{- $toleration := dict "key" (include "plimsoll.taint" .) "operator" "Exists" -}}
{{- include "plimsoll.placement" (merge (dict "tolerations" (append (.tolerations | default list) $toleration)) .) | trim }}
{{- end }}

{{- define "plimsoll.unprivilegedPod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "plimsoll.unprivilegedContainer" -}}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "plimsoll.probes" -}}
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 5
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
{{- end }}

{{/* Takes (list ROOT COMPONENT BINDING CLUSTER_ROLE). */}}
{{- define "plimsoll.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ index . 2 }}
  labels:
    {{- include "plimsoll.labels" (index . 1) | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ index . 3 }}
subjects:
  - kind: ServiceAccount
    name: plimsoll-{{ index . 1 }}
    namespace: {{ (first .).Release.Namespace }}
{{- end }}

{{/* Takes (list ROOT COMPONENT), and binds the account to the ClusterRole of the same name. */}}
{{- define "plimsoll.account" -}}
{{- $name := printf "plimsoll-%s" (last .) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ (first .).Release.Namespace }}
  labels:
    {{- include "plimsoll.labels" (last .) | nindent 4 }}
{{- with (first .).Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
---
{{ include "plimsoll.binding" (concat . (list $name $name)) }}
{{- end }}
