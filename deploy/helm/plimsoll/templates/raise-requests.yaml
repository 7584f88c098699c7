{{- if .Values.raiseRequests.enabled }}
{{- $version := "" }}
{{- range list "admissionregistration.k8s.io/v1beta1" "admissionregistration.k8s.io/v1" }}
{{- if $.Capabilities.APIVersions.Has (printf "%s/MutatingAdmissionPolicy" .) }}
{{- $version = . }}
{{- end }}
{{- end }}
apiVersion: {{ required "raiseRequests needs MutatingAdmissionPolicy: Kubernetes 1.36, or 1.34 with that feature gate and admissionregistration.k8s.io/v1beta1 on. With `helm template`, name it in --api-versions." $version }}
kind: MutatingAdmissionPolicy
metadata:
  name: plimsoll-raise-requests
  labels:
    {{- include "plimsoll.labels" "admission" | nindent 4 }}
spec:
  failurePolicy: Ignore
  # A webhook may add a volume or a container afterwards.
  reinvocationPolicy: IfNeeded
  matchConstraints:
    namespaceSelector:
      {{- .Values.raiseRequests.namespaceSelector | default dict | toYaml | nindent 6 }}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
  matchConditions:
    - name: has-size-limit
      expression: object.spec.?volumes.orValue([]).exists(v, v.?emptyDir.?sizeLimit.hasValue())
    # The kubelet runs these whatever the API server makes of them.
    - name: is-not-a-mirror-pod
      expression: '!object.metadata.?annotations[?"kubernetes.io/config.mirror"].hasValue()'
  variables:
    - name: sizeLimits
      expression: >-
        object.spec.volumes.filter(v, has(v.emptyDir) && v.emptyDir.?medium.orValue("") == "")
          .map(v, {{ include "plimsoll.celBytes" "v.emptyDir.?sizeLimit" }}).sum()
    # The containers, then the init containers, with 0 for what is not set. A limit of 0 is one.
    - name: all
      expression: >-
        (object.spec.containers + object.spec.?initContainers.orValue([])).map(c, {
          "request": {{ include "plimsoll.celBytes" `c.?resources.?requests[?"ephemeral-storage"]` }},
          "limit": {{ include "plimsoll.celBytes" `c.?resources.?limits[?"ephemeral-storage"]` }},
          "limited": c.?resources.?limits[?"ephemeral-storage"].hasValue() ? 1 : 0,
          "lasts": c.?restartPolicy.orValue("") == "Always" || object.spec.containers.exists(m, m.name == c.name) ? 1 : 0})
    - name: podLimit
      expression: >-
        [variables.all.map(c, c.limit * c.lasts).sum(), variables.all.map(c, c.limit).max()].max()
    - name: missing
      expression: >-
        (variables.all.exists(c, c.limited == 1)
          ? [variables.sizeLimits, variables.podLimit].min() : variables.sizeLimits)
          - variables.all.map(c, c.request * c.lasts).sum()
    # Each container in turn takes what its own limit allows.
    - name: rooms
      expression: >-
        variables.all.map(c, c.limited == 1 ? c.limit - c.request : variables.missing)
    - name: raises
      expression: >-
        variables.rooms.transformList(i, room, [room, variables.missing
          - variables.rooms.transformList(j, earlier, j < i ? earlier : 0).sum()].min())
    - name: requests
      expression: variables.all.transformList(i, c, c.request + variables.raises[i])
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          variables.missing <= 0 ? Object{} : Object{spec: Object.spec{
            containers: object.spec.containers.transformList(i, c, variables.raises[i] > 0,
              Object.spec.containers{name: c.name, resources: Object.spec.containers.resources{
                requests: {"ephemeral-storage": variables.requests[i] % 1024 == 0
                  ? string(variables.requests[i] / 1024) + "Ki" : string(variables.requests[i])}}})}}
---
apiVersion: {{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: plimsoll-raise-requests
  labels:
    {{- include "plimsoll.labels" "admission" | nindent 4 }}
spec:
  policyName: plimsoll-raise-requests
{{- end }}

{{- /* CEL for the bytes in an optional quantity, or 0. */}}
{{- define "plimsoll.celBytes" -}}
int(quantity(string({{ . }}.orValue("0"))).asApproximateFloat())
{{- end }}
