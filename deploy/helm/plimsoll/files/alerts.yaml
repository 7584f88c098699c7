groups:
  - name: plimsoll-usage
    rules:
      - alert: PlimsollDiskFillingUp
        expr: |
          max by (node, roles) (
            predict_linear(plimsoll_filesystem_available_bytes[30m], 3600)
              + ignoring (part) (
                plimsoll_filesystem_used_bytes{part="unusedImages"}
                or ignoring (part) 0 * plimsoll_filesystem_available_bytes
              ) < plimsoll_filesystem_threshold_bytes
            and plimsoll_filesystem_available_bytes < 0.4 * plimsoll_filesystem_capacity_bytes
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          description: >-
            Within an hour the kubelet of {{ $labels.node }} will evict for lack of disk.
            {{- range printf "sort_desc(topk(3, max by (kind, grower) (plimsoll_grower_grown_bytes{node=%q, roles=%q})))" $labels.node $labels.roles | query }}
            {{ .Labels.kind | title }} {{ .Labels.grower }} added {{ .Value | humanize1024 }}B in ten minutes.
            {{- end }}
            Run `plimsoll explain node/{{ $labels.node }}`.
      - alert: PlimsollInodesLow
        expr: |
          max by (node, roles) (
            plimsoll_filesystem_available_inodes - plimsoll_filesystem_threshold_inodes
              < 0.05 * (plimsoll_filesystem_capacity_inodes > 0)
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          description: >-
            {{ $labels.node }} is close to the kubelet's inode threshold.
            Run `plimsoll top -A --node {{ $labels.node }} --sort-by inodes -o wide`.
      - alert: PlimsollDiskOverpromised
        expr: max by (node, roles) (plimsoll_filesystem_headroom_bytes) < 0
        for: 1h
        labels: {severity: info}
        annotations:
          description: >-
            The pods of {{ $labels.node }} can fill its disk while each stays within what it asked for.
      - alert: PlimsollPodNearLimit
        expr: max by (namespace, pod) (plimsoll_pod_limit_ratio) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          description: >-
            The pod uses {{ $value | humanizePercentage }} of a disk limit.
            Run `plimsoll explain -n {{ $labels.namespace }} {{ $labels.pod }}`.
      - alert: PlimsollPodHoldsDeletedFiles
        expr: max by (namespace, pod) (plimsoll_pod_unlinked_bytes) > 2 ^ 30
        for: 30m
        labels: {severity: info}
        annotations:
          description: >-
            {{ $value | humanize1024 }}B is in files that are deleted but still open.
            Run `plimsoll top -n {{ $labels.namespace }} {{ $labels.pod }} --files`.
      - alert: PlimsollPodsOverLimit
        expr: sum by (node, cause, outcome) (increase(plimsoll_evictions_total[15m])) > 0
        labels: {severity: info}
        annotations:
          description: >-
            Pods were {{ $labels.outcome }} on {{ $labels.node }} (cause: {{ $labels.cause }}).
            `kubectl get nodestoragereport {{ $labels.node }} -o yaml` has the records.
      - alert: PlimsollAttachSlotsExhausted
        expr: max by (node, driver) (plimsoll_csi_free_slots) == 0
        for: 30m
        labels: {severity: info}
        annotations:
          description: "{{ $labels.node }} can attach no more volumes of {{ $labels.driver }}."
      - alert: PlimsollVolumeStuck
        expr: max by (node, driver, problem) (plimsoll_csi_problem_volumes) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          description: A volume of {{ $labels.driver }} on {{ $labels.node }} is {{ $labels.problem }}.

  - name: plimsoll-health
    rules:
      - alert: PlimsollDown
        expr: up{job=~".*plimsoll.*"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          description: "{{ $labels.instance }} cannot be scraped. Without its agent, a node has only the kubelet."
      - alert: PlimsollAbsent
        expr: absent(plimsoll_agent_info)
        for: 15m
        labels: {severity: warning}
        annotations:
          description: No Plimsoll agent is scraped, so no other alert of these can fire.
      - alert: PlimsollAgentNotReady
        expr: max by (node) (plimsoll_agent_ready) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          description: The agent of {{ $labels.node }} is not ready. `plimsoll doctor --cluster` says why.
      - alert: PlimsollAgentCutOff
        expr: max by (node) (plimsoll_api_current) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          description: The agent of {{ $labels.node }} cannot watch the API server, and misses new pods.
      - alert: PlimsollEvictionsFailing
        expr: sum by (node) (increase(plimsoll_eviction_errors_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          description: The agent of {{ $labels.node }} keeps failing to evict a pod. Its log says why.
      - alert: PlimsollReportStale
        expr: time() - max by (node) (plimsoll_report_written_timestamp_seconds) > 240
        for: 10m
        labels: {severity: warning}
        annotations:
          description: The report of {{ $labels.node }} has expired, so scheduling cannot see its real disk.
      - alert: PlimsollAgentHasGaps
        expr: max by (node, kind) (plimsoll_gaps) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          description: "The agent on {{ $labels.node }} has gaps ({{ $labels.kind }}). `plimsoll doctor --cluster` lists them."
      - alert: PlimsollMeterWalking
        expr: count by (node, reason) (plimsoll_scope_meter_info{meter="walk", kind!="memoryEmptyDir"})
        for: 30m
        labels: {severity: info}
        annotations:
          description: "No fence guards some scopes on {{ $labels.node }}: {{ $labels.reason }}."
      - alert: PlimsollInodeMapNearlyFull
        expr: max by (node) (plimsoll_meter_map_entries / (plimsoll_meter_map_capacity_entries > 0)) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          description: Pods on {{ $labels.node }} will soon be walked. Raise the agent's --max-inodes.
      - alert: PlimsollMeterLosingEvents
        expr: sum by (node) (increase(plimsoll_meter_lost_events_total[10m])) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          description: The probes on {{ $labels.node }} keep missing events, which scans must make up for.
      - alert: PlimsollMeterDrifting
        expr: sum by (node) (increase(plimsoll_meter_drift_bytes_total[1h])) > 2 ^ 28
        labels: {severity: warning}
        annotations:
          description: Audits on {{ $labels.node }} correct large errors. Run `plimsoll doctor` there.
      - alert: PlimsollExtenderNotReady
        expr: |
          max(plimsoll_extender_ready) == 0
          or absent(plimsoll_extender_ready) and on () (
            plimsoll:extender_expected or last_over_time(plimsoll_extender_ready[1h])
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          description: No extender is running and ready, so pods that depend on it stay Pending.
      - alert: PlimsollPodsFitNowhere
        expr: max(plimsoll_extender_waiting_pods) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          description: Pods wait for real disk or attach slots. `plimsoll fit` says what each node lacks.
