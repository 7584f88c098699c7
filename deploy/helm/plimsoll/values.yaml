# An empty string leaves a setting at the program's own default. docs/configuration.md explains
# the agent's settings, and docs/scheduling.md the extender's.

image:
  repository: localhost/plimsoll
  # The chart's appVersion when empty.
  tag: ""
  # Pins the image, whatever its tag, as in sha256:4f1c... `make release` prints it.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
podAnnotations: {}
podLabels: {}

log:
  # text or json.
  format: text
  # debug, info, warning or error.
  level: info

agent:
  # enforce, or observe to touch nothing and only record. The label plimsoll.dev/mode on a Node or
  # a Namespace overrides it.
  mode: enforce
  # evict, or refuse to fail the write and let the pod live. plimsoll.dev/on-limit overrides it, as a
  # label on a namespace or an annotation on a pod.
  onLimit: evict
  # How far past its limit a pod may write before the kernel kills the writer, such as 8Mi.
  slack: ""
  # status, or api for the Eviction API. api adds a right that cannot be confined to one node.
  evictionMethod: status
  # held, or kubelet to enforce only on what the kubelet would count.
  count: held
  countImageVolumes: false
  # A limit for pods that set none, such as 10Gi.
  defaultLimit: ""
  # 0 means no limit.
  podInodeLimit: 0
  # Enforce even where the kubelet has localStorageCapacityIsolation off.
  enforceWithoutIsolation: false
  # auto; probes, to spare every read and write the hooks that can refuse a call; or walk, to load
  # no probes and drop the capabilities that they need.
  meter: auto
  # Evict the pod that is filling a disk before the node reaches DiskPressure.
  relief:
    enabled: false
    validation: ""
    horizon: ""
    interval: ""

  # The agent finds these on the node. Set them where it cannot; distributions/ has examples.
  kubeletRoot: ""
  podLogsRoot: ""
  # Its configuration file or directory, for a kubelet that cannot be asked, as before 1.33.
  kubeletConfig: ""
  # Overrides the kubelet's, such as "nodefs.available<10%,imagefs.available<15%".
  evictionThresholds: ""
  # Attach slots to keep free, by CSI driver.
  reservedSlots: {}

  # Any other flag, such as --max-inodes=4000000.
  extraArgs: []
  port: 9745
  priorityClassName: system-node-critical
  # The kernel charges the probes' maps to the agent. It has no CPU limit, because throttling would
  # delay evictions.
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 512Mi}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations:
    - operator: Exists
  affinity: {}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 10%}

# Confines each agent to its own node's pods and report, and the controller to its own taint. It also
# delays the replacement of pods that keep being evicted.
admissionPolicy:
  enabled: true

# For clusters that admit the system priority classes only into a namespace with a quota for them.
priorityQuota:
  enabled: false

# Taints nodes that are running out of disk, for every scheduler and autoscaler. The first two figures
# are the share of a disk that is free above the kubelet's threshold: see docs/steering.md.
taint:
  enabled: false
  belowPercent: 5
  liftAbovePercent: 10
  maxNodesPercent: 25

# Raises a new pod's ephemeral-storage request to its emptyDirs' sizeLimits. It needs
# MutatingAdmissionPolicy.
raiseRequests:
  enabled: false
  # null selects every namespace.
  namespaceSelector:
    matchExpressions:
      - {key: plimsoll.dev/raise-requests, operator: In, values: ["true"]}

# Keeps each workload's peaks, for `plimsoll recommend` and for users who see only one namespace.
history:
  enabled: true
  # How long a peak is remembered, from 10m to 8760h. It should span your rarest job's schedule.
  keep: 192h
  # Custom resources that are themselves owned, such as revisions.serving.knative.dev. The controller
  # may then get them, and so follows a pod's owners past them.
  ownerResources: []

# It runs for the history and the taint. One replica leads, and the others stand by.
controller:
  # When empty, 1, or 2 with the taint.
  replicas: ""
  priorityClassName: system-cluster-critical
  resources:
    requests: {cpu: 10m, memory: 32Mi}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}

# A second kube-scheduler, with the extender as its binder. Pods opt in with schedulerName.
scheduler:
  enabled: false
  name: plimsoll
  # Required: the stock kube-scheduler image of your cluster's release, with its tag.
  image: ""
  # The extender sees only the nodes that the scheduler samples. With fewer than all, a pod can
  # stay Pending while a node outside the sample has room.
  percentageOfNodesToScore: 100
  # Of the nodes that pass every filter, the most that the scheduler scores for a pod. 0 means all.
  shortlist: 50
  # The weight of real headroom beside the scheduler's own scores.
  extenderWeight: 2
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}

extender:
  # Runs the extender for your own scheduler to call. scheduler.enabled implies it.
  enabled: false
  # With the scheduler, one replica leads and the others stand by.
  replicas: 2
  # For a node whose report is stale or missing: allocatable or refuse.
  onStale: allocatable
  staleAfter: ""
  # A Secret with ca.crt, tls.crt, tls.key, client.crt and client.key. When this is empty, a Job
  # makes plimsoll-extender-tls.
  tlsSecret: ""
  # A fixed address for the Service, since a control plane usually cannot resolve cluster DNS.
  clusterIP: ""
  extraArgs: []
  priorityClassName: system-cluster-critical
  resources:
    requests: {cpu: 50m, memory: 64Mi}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}

# These need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
  # Keeps only the series that the chart's dashboard and alerts use.
  minimal: false
  # Applied after that.
  metricRelabelings: []
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
