{{- if or .Values.history.enabled .Values.taint.enabled -}}
{{ include "plimsoll.account" (list . "controller") }}
---
{{ include "plimsoll.election" (list . "controller" "plimsoll-controller") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-controller
  labels:
    {{- include "plimsoll.labels" "controller" | nindent 4 }}
rules:
  - apiGroups: [plimsoll.dev]
    resources: [nodestoragereports]
    verbs: [list, watch]
  {{- if .Values.history.enabled }}
  - apiGroups: [plimsoll.dev]
    resources: [workloadstoragehistories]
    verbs: [list, watch, create, patch, delete]
  # To find a pod's topmost controller. It asks for their metadata alone.
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets, daemonsets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [get]
  {{- range .Values.history.ownerResources }}
  - apiGroups: [{{ splitList "." . | rest | join "." | quote }}]
    resources: [{{ splitList "." . | first | quote }}]
    verbs: [get]
  {{- end }}
  {{- end }}
  {{- if .Values.taint.enabled }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch, patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  {{- end }}
{{- if and .Values.taint.enabled .Values.admissionPolicy.enabled }}
---
# RBAC cannot say "this one taint".
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: plimsoll-controller-own-taint
  labels:
    {{- include "plimsoll.labels" "controller" | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [nodes]
  matchConditions:
    - name: is-controller
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:plimsoll-controller"
  variables:
    - name: key
      expression: '"{{ include "plimsoll.taint" . }}"'
  validations:
    - expression: >-
        object.spec.?taints.orValue([]).filter(t, t.key != variables.key || t.effect != "NoSchedule") ==
        oldObject.spec.?taints.orValue([]).filter(t, t.key != variables.key)
        {{- range list "spec.?unschedulable" "spec.?podCIDRs" "spec.?providerID" "spec.?configSource" "metadata.?labels" "metadata.?annotations" "metadata.?finalizers" "metadata.?ownerReferences" }}
        && object.{{ . }} == oldObject.{{ . }}
        {{- end }}
      reason: Forbidden
      message: the controller may change nothing of a node but its own NoSchedule taint
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: plimsoll-controller-own-taint
  labels:
    {{- include "plimsoll.labels" "controller" | nindent 4 }}
spec:
  policyName: plimsoll-controller-own-taint
  validationActions: [Deny]
{{- end }}
{{- end }}
