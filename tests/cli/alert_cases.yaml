# Each alert has a series that must fire it and, where it has a threshold, one that must not.
rule_files: [../../deploy/helm/plimsoll/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: disks
    interval: 1m
    input_series:
      # Falling fast; falling as fast but still mostly free; low but steady.
      - {series: 'plimsoll_filesystem_available_bytes{node="a"}', values: 400-5x70}
      - {series: 'plimsoll_filesystem_available_bytes{node="b"}', values: 1000-12x70}
      - {series: 'plimsoll_filesystem_available_bytes{node="c"}', values: 150x70}
      - {series: 'plimsoll_filesystem_capacity_bytes{node="a"}', values: 1000x70}
      - {series: 'plimsoll_filesystem_capacity_bytes{node="b"}', values: 1000x70}
      - {series: 'plimsoll_filesystem_capacity_bytes{node="c"}', values: 1000x70}
      - {series: 'plimsoll_filesystem_threshold_bytes{node="a"}', values: 100x70}
      - {series: 'plimsoll_filesystem_threshold_bytes{node="b"}', values: 100x70}
      - {series: 'plimsoll_filesystem_threshold_bytes{node="c"}', values: 100x70}
      # As the first, but with images to delete.
      - {series: 'plimsoll_filesystem_available_bytes{node="d"}', values: 400-5x70}
      - {series: 'plimsoll_filesystem_capacity_bytes{node="d"}', values: 1000x70}
      - {series: 'plimsoll_filesystem_threshold_bytes{node="d"}', values: 100x70}
      - {series: 'plimsoll_filesystem_used_bytes{node="d", part="unusedImages"}', values: 500x70}
      - {series: 'plimsoll_grower_grown_bytes{node="a", kind="pod", grower="ci/build"}', values: 2048x70}
      - {series: 'plimsoll_grower_grown_bytes{node="a", kind="unit", grower="backup.service"}', values: 1048576x70}
      - {series: 'plimsoll_grower_grown_bytes{node="b", kind="process", grower="dd"}', values: 1x70}
      - {series: 'plimsoll_filesystem_headroom_bytes{node="a"}', values: -1x70}
      - {series: 'plimsoll_filesystem_headroom_bytes{node="b"}', values: 0x70}
      # Low; ample; no fixed number, as on btrfs.
      - {series: 'plimsoll_filesystem_capacity_inodes{node="a"}', values: 1000x70}
      - {series: 'plimsoll_filesystem_available_inodes{node="a"}', values: 99x70}
      - {series: 'plimsoll_filesystem_threshold_inodes{node="a"}', values: 50x70}
      - {series: 'plimsoll_filesystem_capacity_inodes{node="b"}', values: 1000x70}
      - {series: 'plimsoll_filesystem_available_inodes{node="b"}', values: 100x70}
      - {series: 'plimsoll_filesystem_threshold_inodes{node="b"}', values: 50x70}
      - {series: 'plimsoll_filesystem_capacity_inodes{node="c"}', values: 0x70}
      - {series: 'plimsoll_filesystem_available_inodes{node="c"}', values: 0x70}
      - {series: 'plimsoll_filesystem_threshold_inodes{node="c"}', values: 50x70}
      - {series: 'plimsoll_agent_info{node="a"}', values: 1x70}
    alert_rule_test:
      - alertname: PlimsollDiskFillingUp
        eval_time: 40m
        exp_alerts:
          - exp_labels: {node: a, severity: warning}
            exp_annotations:
              description: >-
                Within an hour the kubelet of a will evict for lack of disk.
                Unit backup.service added 1MiB in ten minutes.
                Pod ci/build added 2kiB in ten minutes.
                Run `plimsoll explain node/a`.
    promql_expr_test:
      - expr: count by (alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="PlimsollDiskFillingUp", node="a"}', value: 1}
          - {labels: '{alertname="PlimsollInodesLow", node="a"}', value: 1}
      - expr: count by (alertname, node) (ALERTS{alertstate="firing", severity="info"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="PlimsollDiskOverpromised", node="a"}', value: 1}

  - name: pods
    interval: 1m
    input_series:
      - {series: 'plimsoll_pod_limit_ratio{namespace="ci", pod="near"}', values: 0.95x40}
      - {series: 'plimsoll_pod_limit_ratio{namespace="ci", pod="far"}', values: 0.9x40}
      - {series: 'plimsoll_pod_limit_ratio{namespace="ci", pod="brief"}', values: 0.1x31 0.99x8}
      - {series: 'plimsoll_pod_limit_ratio{namespace="ci", pod="gone"}', values: 0.99x30 stale}
      - {series: 'plimsoll_pod_unlinked_bytes{namespace="ci", pod="leaky"}', values: 2147483648x40}
      - {series: 'plimsoll_pod_unlinked_bytes{namespace="ci", pod="tidy"}', values: 1048576x40}
    alert_rule_test:
      - alertname: PlimsollPodNearLimit
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ci, pod: near}
            exp_annotations:
              description: The pod uses 95% of a disk limit. Run `plimsoll explain -n ci near`.
      - alertname: PlimsollPodHoldsDeletedFiles
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: info, namespace: ci, pod: leaky}
            exp_annotations:
              description: >-
                2GiB is in files that are deleted but still open.
                Run `plimsoll top -n ci leaky --files`.

  - name: a sick node beside a sound one
    interval: 1m
    input_series:
      - {series: 'plimsoll_agent_info{node="sound"}', values: 1x50}
      - {series: 'up{job="plimsoll-agent", node="sick"}', values: 0x50}
      - {series: 'up{job="plimsoll-agent", node="sound"}', values: 1x50}
      - {series: 'up{job="other", node="sound"}', values: 0x50}
      - {series: 'plimsoll_agent_ready{node="sick"}', values: 0x50}
      - {series: 'plimsoll_agent_ready{node="sound"}', values: 1x40 0x9}
      - {series: 'plimsoll_api_current{node="sick"}', values: 0x50}
      - {series: 'plimsoll_api_current{node="sound"}', values: 1x50}
      - {series: 'plimsoll_evictions_total{node="sick"}', values: 0x40 1x9}
      # An old eviction, and then a restart.
      - {series: 'plimsoll_evictions_total{node="sound"}', values: 0 1x39 0x9}
      - {series: 'plimsoll_eviction_errors_total{node="sick"}', values: 0+1x50}
      - {series: 'plimsoll_eviction_errors_total{node="sound"}', values: 0x40 1x9}
      - {series: 'plimsoll_report_written_timestamp_seconds{node="sick"}', values: 60x50}
      - {series: 'plimsoll_report_written_timestamp_seconds{node="sound"}', values: 0+60x50}
      - {series: 'plimsoll_scope_meter_info{node="sick", meter="walk", kind="layer"}', values: 1x50}
      - {series: 'plimsoll_scope_meter_info{node="sound", meter="bpf", kind="layer"}', values: 1x50}
      - {series: 'plimsoll_scope_meter_info{node="sound", meter="walk", kind="memoryEmptyDir"}', values: 1x50}
      - {series: 'plimsoll_meter_map_entries{node="sick"}', values: 95x50}
      - {series: 'plimsoll_meter_map_capacity_entries{node="sick"}', values: 100x50}
      - {series: 'plimsoll_meter_map_entries{node="sound"}', values: 90x50}
      - {series: 'plimsoll_meter_map_capacity_entries{node="sound"}', values: 100x50}
      - {series: 'plimsoll_meter_lost_events_total{node="sick"}', values: 0+1x50}
      - {series: 'plimsoll_meter_lost_events_total{node="sound"}', values: 0x40 5x9}
      - {series: 'plimsoll_gaps{node="sick", kind="unmeasured"}', values: 2x50}
      - {series: 'plimsoll_gaps{node="sound", kind="unmeasured"}', values: 0x40 1x10}
      - {series: 'plimsoll_meter_drift_bytes_total{node="sick"}', values: 0+100000000x50}
      - {series: 'plimsoll_meter_drift_bytes_total{node="sound"}', values: 0+4096x50}
      - {series: 'plimsoll_csi_free_slots{node="sick"}', values: 0x50}
      - {series: 'plimsoll_csi_free_slots{node="sound"}', values: 1x50}
      - {series: 'plimsoll_csi_problem_volumes{node="sick"}', values: 1x50}
      - {series: 'plimsoll_csi_problem_volumes{node="sound"}', values: 0x50}
      - {series: plimsoll_extender_ready, values: 1x50}
      - {series: plimsoll_extender_waiting_pods, values: 0x50}
    promql_expr_test:
      - expr: count by (alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="PlimsollDown", node="sick"}', value: 1}
          - {labels: '{alertname="PlimsollAgentNotReady", node="sick"}', value: 1}
          - {labels: '{alertname="PlimsollAgentCutOff", node="sick"}', value: 1}
          - {labels: '{alertname="PlimsollPodsOverLimit", node="sick"}', value: 1}
          - {labels: '{alertname="PlimsollEvictionsFailing", node="sick"}', value: 1}
          - {labels: '{alertname="PlimsollReportStale", node="sick"}', value: 1}
          - {labels: '{alertname="PlimsollAgentHasGaps", node="sick"}', value: 1}
          - {labels: '{alertname="PlimsollMeterWalking", node="sick"}', value: 1}
          - {labels: '{alertname="PlimsollInodeMapNearlyFull", node="sick"}', value: 1}
          - {labels: '{alertname="PlimsollMeterLosingEvents", node="sick"}', value: 1}
          - {labels: '{alertname="PlimsollMeterDrifting", node="sick"}', value: 1}
          - {labels: '{alertname="PlimsollAttachSlotsExhausted", node="sick"}', value: 1}
          - {labels: '{alertname="PlimsollVolumeStuck", node="sick"}', value: 1}

  - name: no agents, and an extender in trouble
    interval: 1m
    input_series:
      - {series: plimsoll_extender_ready, values: 0x20}
      - {series: plimsoll_extender_waiting_pods, values: 3x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="PlimsollAbsent"}', value: 1}
          - {labels: '{alertname="PlimsollExtenderNotReady"}', value: 1}
          - {labels: '{alertname="PlimsollPodsFitNowhere"}', value: 1}

  - name: an extender whose pods are gone
    interval: 1m
    input_series:
      - {series: plimsoll_extender_ready, values: 1x5 stale}
      - {series: "plimsoll:extender_expected", values: _x100 1x20}
    promql_expr_test:
      - expr: &extender_alert count(ALERTS{alertname="PlimsollExtenderNotReady", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: "{}", value: 1}]
      - expr: *extender_alert
        eval_time: 90m
        exp_samples: []
      - expr: *extender_alert
        eval_time: 115m
        exp_samples: [{labels: "{}", value: 1}]
