# Every value that becomes a flag, so that a flag the programs do not know fails a test.
log: {format: json, level: debug}
agent:
  mode: observe
  slack: 0
  evictionMethod: api
  count: held
  countImageVolumes: true
  defaultLimit: 10Gi
  podInodeLimit: 2000000
  enforceWithoutIsolation: true
  meter: walk
  relief: {enabled: true, validation: 20s, horizon: 2m, interval: 1m30s}
  kubeletRoot: /var/lib/kubelet
  kubeletConfig: /var/lib/kubelet/config.yaml
  podLogsRoot: /var/log/pods
  evictionThresholds: nodefs.available<5%,imagefs.available<5%
  reservedSlots: {a.example: 1, b.example: 2}
  port: 9800
extender:
  enabled: true
  onStale: refuse
  staleAfter: 10m
priorityQuota: {enabled: true}
dashboard: {enabled: true}
