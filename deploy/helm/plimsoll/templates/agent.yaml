{{- $agent := .Values.agent }}
{{- if and $agent.countImageVolumes (eq $agent.count "kubelet") }}
{{- fail "agent.countImageVolumes contradicts agent.count=kubelet, which leaves them out" }}
{{- end }}
{{- $slots := list }}
{{- range $driver, $count := $agent.reservedSlots }}
{{- $slots = append $slots (printf "%s=%d" $driver (int $count)) }}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: plimsoll-agent
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "plimsoll.labels" "agent" | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "plimsoll.labels" "agent" | nindent 6 }}
  updateStrategy:
    {{- toYaml $agent.updateStrategy | nindent 4 }}
  template:
    metadata:
      labels:
        {{- include "plimsoll.labels" "agent" | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: plimsoll-agent
      # The agent sees the node through /proc/1/root. It mounts no host path, so it never keeps a
      # dead container's disk in use.
      hostPID: true
      enableServiceLinks: false
      {{- include "plimsoll.placement" $agent | trim | nindent 6 }}
      containers:
        - name: agent
          {{- include "plimsoll.image" . | nindent 10 }}
          args:
            - agent
            {{- include "plimsoll.flags" (dict
              "mode" $agent.mode
              "on-limit" $agent.onLimit
              "slack" $agent.slack
              "eviction-method" $agent.evictionMethod
              "count" $agent.count
              "count-image-volumes" $agent.countImageVolumes
              "default-limit" $agent.defaultLimit
              "pod-inode-limit" ($agent.podInodeLimit | default "")
              "enforce-without-isolation" $agent.enforceWithoutIsolation
              "meter" $agent.meter
              "relief" $agent.relief.enabled
              "relief-validation" $agent.relief.validation
              "relief-horizon" $agent.relief.horizon
              "relief-interval" $agent.relief.interval
              "kubelet-root" $agent.kubeletRoot
              "kubelet-config" $agent.kubeletConfig
              "pod-logs-root" $agent.podLogsRoot
              "eviction-thresholds" $agent.evictionThresholds
              "reserved-slots" (join "," $slots)
              "listen" (printf ":%d" (int $agent.port))
              "log-format" .Values.log.format
              "log-level" .Values.log.level) | trim | nindent 12 }}
            {{- with $agent.extraArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: POD_UID
              valueFrom:
                fieldRef: {fieldPath: metadata.uid}
          ports:
            - {name: metrics, containerPort: {{ $agent.port }}}
          {{- include "plimsoll.probes" . | nindent 10 }}
          resources:
            {{- toYaml $agent.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            # Kubernetes gives added capabilities to root alone.
            runAsUser: 0
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            # The runtime's default profile refuses /proc/PID/root of the host's processes.
            appArmorProfile: {type: Unconfined}
            # container_t may neither load probes nor read other pods' files.
            seLinuxOptions: {type: spc_t}
            capabilities:
              drop: [ALL]
              add:
                {{- if ne $agent.meter "walk" }}
                - BPF # Load the probes and their maps.
                - PERFMON # Attach to tracepoints and read inodes there.
                - SYS_ADMIN # Read the BTF of filesystem modules. Dropped once the probes are loaded.
                {{- end }}
                - DAC_READ_SEARCH # Measure directories that belong to any user.
                - SYS_PTRACE # Follow /proc/1/root, and see who holds an unlinked file.
                - CHECKPOINT_RESTORE # Measure unlinked files that only a mapping holds.
                - KILL # Stop the processes of an evicted pod.
