{{- if .Values.admissionPolicy.enabled -}}
# RBAC cannot say "its own node". A pod's token names its node, and this compares the two.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: plimsoll-agent-own-node
  labels:
    {{- include "plimsoll.labels" "agent" | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE, DELETE]
        resources: [pods, pods/status]
      - apiGroups: [plimsoll.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [nodestoragereports, nodestoragereports/status]
  matchConditions:
    - name: is-agent
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:plimsoll-agent"
  variables:
    - name: own
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"][?0].orValue("")
    - name: target
      expression: 'request.resource.resource == "pods" ? oldObject.spec.?nodeName.orValue("") : request.name'
  validations:
    - expression: variables.own != "" && variables.own == variables.target
      reason: Forbidden
      messageExpression: >-
        "the agent of node '" + variables.own + "' may not change an object of node '" + variables.target + "'"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: plimsoll-agent-own-node
  labels:
    {{- include "plimsoll.labels" "agent" | nindent 4 }}
spec:
  policyName: plimsoll-agent-own-node
  validationActions: [Deny]
{{- end }}
