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
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [nodes]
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
    # The right to patch a pod would also let it swap an image.
    - expression: >-
        request.resource.resource != "pods" || request.operation != "UPDATE" ||
        dyn(object).spec.all(field, field == "activeDeadlineSeconds" ||
          field in dyn(oldObject).spec && dyn(object).spec[field] == dyn(oldObject).spec[field])
      reason: Forbidden
      message: the agent may change nothing in a pod's spec but activeDeadlineSeconds
    # See taint-expiry.yaml.
    - expression: >-
        request.resource.resource != "nodes" ||
        dyn(object).spec.?taints.orValue([]) ==
          dyn(oldObject).spec.?taints.orValue([]).filter(t, t.key != "{{ include "plimsoll.taint" . }}") &&
        [[dyn(object), dyn(oldObject)], [dyn(oldObject), dyn(object)]].all(pair, ["spec", "metadata"].all(part,
          pair[0][part].all(field, field in ["taints", "managedFields"] ||
            field in pair[1][part] && pair[0][part][field] == pair[1][part][field])))
      reason: Forbidden
      message: the agent may change nothing of its node, except to lift Plimsoll's taint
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
