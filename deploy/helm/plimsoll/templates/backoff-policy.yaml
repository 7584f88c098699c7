{{- if .Values.admissionPolicy.enabled -}}
# A controller replaces a pod as soon as it is Failed. The agent labels a repeat offender with a
# time, and this keeps the kubelet from reporting its end until then. The kubelet tries every 10 s.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: plimsoll-eviction-backoff
  labels:
    {{- include "plimsoll.labels" "agent" | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    objectSelector:
      matchExpressions:
        - {key: plimsoll.dev/replace-after, operator: Exists}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods/status]
  matchConditions:
    - name: is-kubelet
      expression: '"system:nodes" in request.userInfo.groups'
    - name: ends-the-pod
      expression: object.status.phase in ["Failed", "Succeeded"] && !(oldObject.status.phase in ["Failed", "Succeeded"])
    - name: is-evicted
      expression: oldObject.status.conditions.exists(c, c.type == "plimsoll.dev/Evicted")
    - name: is-not-deleted
      expression: "!has(object.metadata.deletionTimestamp)"
  variables:
    - name: due
      expression: int(object.metadata.labels["plimsoll.dev/replace-after"])
    # CEL has no clock, but the API server stamps this very write in managedFields. So the wait ends
    # even if no agent is left to end it.
    - name: stamps
      expression: dyn(object.metadata).managedFields.map(entry, int(timestamp(entry.time)))
  validations:
    - expression: variables.stamps.exists(time, time >= variables.due)
      reason: Forbidden
      message: Plimsoll delays the end of this pod, since its workload keeps passing a storage limit
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: plimsoll-eviction-backoff
  labels:
    {{- include "plimsoll.labels" "agent" | nindent 4 }}
spec:
  policyName: plimsoll-eviction-backoff
  validationActions: [Deny]
{{- end }}
