# Rendered from deploy/helm/plimsoll by `make manifest`.
apiVersion: v1
kind: Namespace
metadata:
  name: plimsoll
  labels:
    # The agent needs hostPID and capabilities that the baseline profile refuses.
    pod-security.kubernetes.io/enforce: privileged
---
# Source: plimsoll/crds/nodestoragereports.yaml
---
# What is stored must open in every later release. Fields are only ever added, as optional ones, and
# lists of values stay open, so the schema has no enums.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodestoragereports.plimsoll.dev
  labels:
    app.kubernetes.io/name: plimsoll
spec:
  group: plimsoll.dev
  scope: Cluster
  names:
    kind: NodeStorageReport
    listKind: NodeStorageReportList
    plural: nodestoragereports
    singular: nodestoragereport
    shortNames: [nsr]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Capacity, type: string, jsonPath: .status.summary.capacity}
        - {name: Available, type: string, jsonPath: .status.summary.available}
        - {name: Promised, type: string, jsonPath: .status.summary.promised}
        - {name: Headroom, type: string, jsonPath: .status.summary.headroom}
        - {name: Pods, type: integer, jsonPath: .status.summary.pods}
        - {name: Volumes, type: integer, jsonPath: .status.summary.volumes}
        - {name: Meter, type: string, jsonPath: .status.meter}
        - {name: Observed, type: date, jsonPath: .status.observedAt}
        - {name: Image Headroom, type: string, jsonPath: .status.summary.imageHeadroom, priority: 1}
        - {name: Isolation, type: boolean, jsonPath: .status.isolation, priority: 1}
        - {name: Largest, type: string, jsonPath: ".status.largestConsumers[0].name", priority: 1}
        - {name: Last Eviction, type: date, jsonPath: ".status.evictions[0].time", priority: 1}
      schema:
        openAPIV3Schema:
          type: object
          description: >-
            A node's real disk capacity and CSI attachments. The Plimsoll agent on that node writes
            it. It has the Node's name and is owned by the Node.
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            status:
              type: object
              description: What the agent last observed.
              x-kubernetes-map-type: atomic
              required: [nodeUID]
              properties:
                nodeUID:
                  type: string
                  description: >-
                    The UID of the Node that was observed. A Node with another UID is not described.
                observedAt:
                  type: string
                  format: date-time
                  description: When the figures were read, by the node's clock.
                expiresAt:
                  type: string
                  format: date-time
                  description: >-
                    When the report should be taken as stale, unless it has been rewritten.
                meter:
                  type: string
                  description: >-
                    How pods' usage is counted: bpf, walk or mixed.
                isolation:
                  type: boolean
                  description: >-
                    Whether the kubelet's localStorageCapacityIsolation is on. If not, the Node has
                    no allocatable ephemeral-storage, which does not mean that its disk is full.
                summary:
                  type: object
                  description: >-
                    Rounded figures for kubectl's columns. Programs should use the exact ones.
                  properties:
                    capacity:
                      type: string
                      description: capacityBytes of nodefs.
                    available:
                      type: string
                      description: availableBytes of nodefs.
                    promised:
                      type: string
                      description: promisedBytes of nodefs.
                    headroom:
                      type: string
                      description: headroomBytes of nodefs.
                    imageHeadroom:
                      type: string
                      description: headroomBytes of imagefs.
                    pods:
                      type: integer
                      format: int64
                      minimum: 0
                      description: The number of includedPods.
                    volumes:
                      type: integer
                      format: int64
                      minimum: 0
                      description: usedSlots of all CSI drivers.
                filesystems:
                  type: array
                  description: One entry for each device that holds ephemeral storage.
                  items:
                    type: object
                    required: [capacityBytes, availableBytes]
                    properties:
                      device:
                        type: string
                        description: Its major and minor number, such as 259:1.
                      roles:
                        type: array
                        description: >-
                          What it holds: nodefs (the kubelet's root, with emptyDirs), imagefs
                          (writable layers) and logs.
                        items:
                          type: string
                      capacityBytes:
                        type: integer
                        format: int64
                        minimum: 0
                        description: Its size.
                      availableBytes:
                        type: integer
                        format: int64
                        minimum: 0
                        description: Space that users other than root can still take.
                      inodes:
                        type: integer
                        format: int64
                        minimum: 0
                        description: Its number of inodes, or 0 if that is not fixed.
                      inodesFree:
                        type: integer
                        format: int64
                        minimum: 0
                        description: Inodes not in use.
                      evictionThreshold:
                        type: object
                        description: The kubelet starts to evict when less than this is free.
                        properties:
                          bytes:
                            type: integer
                            format: int64
                            minimum: 0
                            description: >-
                              The highest threshold on available bytes, hard or soft, among its
                              roles.
                          inodes:
                            type: integer
                            format: int64
                            minimum: 0
                            description: The same for free inodes.
                          source:
                            type: string
                            description: >-
                              Where the threshold on bytes came from: kubelet, a file or a flag. If it
                              is "unknown", the figures are 0.
                      podBytes:
                        type: integer
                        format: int64
                        minimum: 0
                        description: >-
                          Held by pods' volumes, writable layers and logs, unlinked files included.
                      otherBytes:
                        type: integer
                        format: int64
                        minimum: 0
                        description: Held by everything else, such as images and the system.
                      promisedBytes:
                        type: integer
                        format: int64
                        minimum: 0
                        description: Requested by includedPods, and not yet used.
                      headroomBytes:
                        type: integer
                        format: int64
                        description: >-
                          availableBytes and split.unusedImages, less evictionThreshold.bytes and
                          promisedBytes. May be negative.
                      headroomInodes:
                        type: integer
                        format: int64
                        description: inodesFree and unusedImageInodes, less evictionThreshold.inodes.
                      growthBytesPerSecond:
                        type: integer
                        format: int64
                        description: >-
                          How fast used space grows, averaged over about ten seconds. Negative when
                          it shrinks.
                      split:
                        type: object
                        description: What holds it, in bytes. The parts add up to what df shows as used.
                        properties:
                          runningPods:
                            type: integer
                            format: int64
                            description: Their volumes, writable layers and logs, without deleted files.
                          finishedPods:
                            type: integer
                            format: int64
                            description: Their writable layers and logs.
                          imagesInUse:
                            type: integer
                            format: int64
                            description: Images that the kubelet would keep. Absent if the image store is not known.
                          unusedImages:
                            type: integer
                            format: int64
                            description: What the kubelet can free by deleting images. Absent likewise.
                          deletedOpen:
                            type: integer
                            format: int64
                            description: Files that are deleted but still open, in pods or outside.
                          rest:
                            type: integer
                            format: int64
                            description: All else, such as the system and hostPaths.
                      unusedImageInodes:
                        type: integer
                        format: int64
                        description: The inodes of split.unusedImages, if there are any.
                includedPods:
                  type: array
                  description: >-
                    The UIDs of the pods whose promises are in promisedBytes. Any other pod that is
                    bound to the node is still to be subtracted from the headroom.
                  items:
                    type: string
                csiDrivers:
                  type: array
                  description: >-
                    Each CSI driver that is registered, was lately, or has volumes on the node.
                  items:
                    type: object
                    required: [name]
                    properties:
                      name:
                        type: string
                        description: The driver's name.
                      registered:
                        type: boolean
                        description: Whether the CSINode lists it now. False while it restarts.
                      limit:
                        type: integer
                        format: int64
                        minimum: 0
                        description: >-
                          How many volumes it can attach, as last advertised. Without this and
                          without unlimited, the limit is not known.
                      unlimited:
                        type: boolean
                        description: True if it advertised no limit.
                      limitLastSeenAt:
                        type: string
                        format: date-time
                        description: While it is not registered, when the limit last held.
                      attachRefusedAt:
                        type: string
                        format: date-time
                        description: >-
                          When an attach failed for lack of slots. No slot is free until a volume
                          detaches, or for ten minutes.
                      reservedSlots:
                        type: integer
                        format: int64
                        minimum: 0
                        description: Slots that the operator keeps from pods.
                      usedSlots:
                        type: integer
                        format: int64
                        minimum: 0
                        description: Volumes that hold a slot, in any state.
                      freeSlots:
                        type: integer
                        format: int64
                        minimum: 0
                        description: >-
                          limit less reservedSlots and usedSlots, and at least 0. 0 with
                          attachRefusedAt, and otherwise absent without a limit.
                      volumes:
                        type: array
                        description: >-
                          Each volume once. Shorter than usedSlots only if it was cut to keep the
                          object small.
                        items:
                          type: object
                          required: [handle]
                          properties:
                            handle:
                              type: string
                              description: The driver's name for the volume.
                            persistentVolume:
                              type: string
                              description: Its PersistentVolume, where known.
                            state:
                              type: string
                              description: One of attaching, attached, mounted and detaching.
                            problem:
                              type: string
                              description: >-
                                MountedWithoutAttachment or AttachedWithoutPod, if either holds.
                emptyDirPeaks:
                  type: array
                  description: >-
                    The emptyDirs of up to 64 pods whose sizeLimits are more than they request,
                    highest peak first.
                  items:
                    type: object
                    required: [uid]
                    properties:
                      uid:
                        type: string
                        description: The pod's UID.
                      usedBytes:
                        type: integer
                        format: int64
                        minimum: 0
                        description: What they hold.
                      peakBytes:
                        type: integer
                        format: int64
                        minimum: 0
                        description: The sum of their peaks since the agent started.
                logRetentionBytes:
                  type: integer
                  format: int64
                  minimum: 0
                  description: The kubelet's containerLogMaxSize times its containerLogMaxFiles.
                podSummaries:
                  type: array
                  description: >-
                    The peaks of the running pods, and of those that ended in the last 15 minutes, in
                    up to 128 KiB. The controller adds them to WorkloadStorageHistories.
                  items:
                    type: object
                    properties:
                      uid: {type: string}
                      namespace: {type: string}
                      name: {type: string}
                      workload:
                        type: object
                        description: What runs it, as far up as the pod alone tells.
                        properties:
                          apiVersion: {type: string}
                          kind: {type: string}
                          name: {type: string}
                      startedAt: {type: string, format: date-time}
                      measuredSince: {type: string, format: date-time}
                      endedAt: {type: string, format: date-time}
                      completed: {type: boolean, description: Whether it succeeded.}
                      cutShort: {type: boolean, description: By an eviction or a refused write.}
                      usedBytes: {type: integer, format: int64}
                      peakBytes: {type: integer, format: int64}
                      requestBytes: {type: integer, format: int64}
                      limitBytes: {type: integer, format: int64}
                      scopes:
                        type: array
                        description: Its layers, its disk emptyDirs, and its logs from 256 KiB up.
                        items:
                          type: object
                          properties:
                            kind: {type: string}
                            name: {type: string}
                            role: {type: string}
                            usedBytes: {type: integer, format: int64}
                            peakBytes: {type: integer, format: int64}
                            requestBytes: {type: integer, format: int64}
                            limitBytes: {type: integer, format: int64}
                            grewAt:
                              type: string
                              format: date-time
                              description: When its peak last rose, while it is still growing.
                largestConsumers:
                  type: array
                  description: The ten pods that hold the most, largest first.
                  items:
                    type: object
                    required: [namespace, name, uid]
                    properties:
                      namespace:
                        type: string
                        description: The pod's namespace.
                      name:
                        type: string
                        description: The pod's name.
                      uid:
                        type: string
                        description: The pod's UID.
                      usedBytes:
                        type: integer
                        format: int64
                        minimum: 0
                        description: What it holds on all filesystems.
                      limitBytes:
                        type: integer
                        format: int64
                        minimum: 0
                        description: Its ephemeral-storage limit, if it has one.
                gapCount:
                  type: integer
                  format: int64
                  minimum: 0
                  description: How many gaps the node has, if it has any.
                gaps:
                  type: array
                  description: Up to 20 things that the agent cannot measure, stop or learn.
                  items:
                    type: object
                    required: [kind, cause]
                    properties:
                      kind:
                        type: string
                        description: kubeletUnknown, unstoppable, unmeasured, unfenced or unrefused.
                      namespace:
                        type: string
                        description: The pod's namespace.
                      pod:
                        type: string
                        description: The pod's name, unless the gap is the whole node's.
                      cause:
                        type: string
                        description: What went wrong, for a person.
                evictions:
                  type: array
                  description: >-
                    Up to 20 recent evictions, newest first, with those that observe mode would have
                    made.
                  items:
                    type: object
                    properties:
                      id:
                        type: string
                        description: Unique among the records.
                      time:
                        type: string
                        format: date-time
                        description: When it was decided.
                      node:
                        type: string
                        description: The node's name.
                      namespace:
                        type: string
                        description: The pod's namespace.
                      pod:
                        type: string
                        description: The pod's name.
                      uid:
                        type: string
                        description: The pod's UID.
                      workload:
                        type: string
                        description: The pod's controller, or else the pod, as Kind/name.
                      count:
                        type: integer
                        format: int64
                        description: >-
                          How many of the workload's pods it stands for, if more than one. The other
                          fields describe the latest.
                      firstTime:
                        type: string
                        format: date-time
                        description: When the first of those was decided.
                      cause:
                        type: string
                        description: >-
                          The limit that was passed: emptyDir, pod, container, inodes, nodeBytes or
                          nodeInodes.
                      subject:
                        type: string
                        description: The volume or container whose limit it was.
                      message:
                        type: string
                        description: The message given to the pod.
                      outcome:
                        type: string
                        description: One of evicted, deleted, observed and evictedByKubelet.
                      fenced:
                        type: boolean
                        description: Whether the kernel had already killed the writer.
                      callBytes:
                        type: integer
                        format: int64
                        description: The part of "used" that one call asked for, and never got.
                      whyNotRefused:
                        type: string
                        description: For a pod that asked for failed writes, how it passed its limit.
                      limit:
                        type: integer
                        format: int64
                        description: The limit, in bytes, or in inodes if the cause is about those.
                      used:
                        type: integer
                        format: int64
                        description: The usage that counted, in the limit's unit.
                      totalBytes:
                        type: integer
                        format: int64
                        description: All that the pod held.
                      unlinkedBytes:
                        type: integer
                        format: int64
                        description: The share of that in files that were deleted but still open.
                      inodes:
                        type: integer
                        format: int64
                        description: All inodes that the pod held.
                      writer:
                        type: object
                        description: The process that passed the limit.
                        properties:
                          pid:
                            type: integer
                            format: int64
                            description: Its ID on the node, or 0.
                          name:
                            type: string
                            description: Its command name, which the pod chose.
                      parts:
                        type: array
                        description: Where the pod held the most.
                        items:
                          type: object
                          properties:
                            kind:
                              type: string
                              description: Such as emptyDir, layer or logs.
                            name:
                              type: string
                              description: The volume or container.
                            bytes:
                              type: integer
                              format: int64
                              description: Held at the time.
                            unlinkedBytes:
                              type: integer
                              format: int64
                              description: The share of that in unlinked files.
                            peakBytes:
                              type: integer
                              format: int64
                              description: The most that it ever held.
                            inodes:
                              type: integer
                              format: int64
                              description: Inodes held at the time.
                            enforced:
                              type: boolean
                              description: Whether it counted towards the limit.
                      outsideBytes:
                        type: integer
                        format: int64
                        description: What the pod had lately added through hostPaths and local volumes.
                      filledBy:
                        type: array
                        description: If the kubelet evicted for lack of disk, who had lately added the most.
                        items:
                          type: object
                          properties:
                            kind:
                              type: string
                              description: One of pod, unit and process.
                            namespace:
                              type: string
                              description: A pod's namespace.
                            name:
                              type: string
                              description: The name of the pod, the systemd unit or the command.
                            device:
                              type: string
                              description: The filesystem's device.
                            growthBytesPerSecond:
                              type: integer
                              format: int64
                              description: Its pace at the time.
                            grownBytes:
                              type: integer
                              format: int64
                              description: What it had added in ten minutes.
                            outsideBytes:
                              type: integer
                              format: int64
                              description: The share of that outside pods' own storage.
                            writer:
                              type: object
                              description: The last process to write there.
                              properties:
                                pid:
                                  type: integer
                                  format: int64
                                  description: Its ID on the node, or 0.
                                name:
                                  type: string
                                  description: Its command name.
                      largestFiles:
                        type: array
                        description: >-
                          The pod's largest files. Left out of older records when room is short.
                        items:
                          type: object
                          properties:
                            part:
                              type: string
                              description: The part that held it, as kind/name.
                            path:
                              type: string
                              description: Its path in that part, which the pod chose.
                            bytes:
                              type: integer
                              format: int64
                              description: Space that it held.
                            unlinked:
                              type: boolean
                              description: Whether it was deleted but still open.
                            holder:
                              type: object
                              description: A process that held an unlinked file.
                              properties:
                                pid:
                                  type: integer
                                  format: int64
                                  description: Its ID on the node, or 0.
                                name:
                                  type: string
                                  description: Its command name, which the pod chose.
---
# Source: plimsoll/crds/workloadstoragehistories.yaml
---
# What is stored must open in every later release. Fields are only ever added, as optional ones, and
# lists of values stay open, so the schema has no enums.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadstoragehistories.plimsoll.dev
  labels:
    app.kubernetes.io/name: plimsoll
spec:
  group: plimsoll.dev
  scope: Namespaced
  names:
    kind: WorkloadStorageHistory
    listKind: WorkloadStorageHistoryList
    plural: workloadstoragehistories
    singular: workloadstoragehistory
    shortNames: [wsh]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Kind, type: string, jsonPath: .status.workload.kind}
        - {name: Workload, type: string, jsonPath: .status.workload.name}
        - {name: Pods, type: integer, jsonPath: .status.podsSeen}
        - {name: Running, type: integer, jsonPath: .status.podsRunning}
        - {name: Peak, type: string, jsonPath: .status.peak}
        - {name: At Least, type: string, jsonPath: .status.atLeast}
        - {name: Last Seen, type: date, jsonPath: .status.lastSeenAt}
      schema:
        openAPIV3Schema:
          type: object
          description: >-
            The ephemeral storage that one workload's pods have used. Plimsoll's controller writes it,
            and `plimsoll recommend` reads it. Delete it to start the workload's history afresh.
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            status:
              type: object
              description: What the controller has seen. Its peaks and limits are those of one pod.
              x-kubernetes-map-type: atomic
              properties:
                workload:
                  type: object
                  description: >-
                    The pods' topmost controller. Pods without one have the kind Pod, and a name in
                    which * stands for what differs from pod to pod.
                  properties:
                    apiVersion: {type: string}
                    kind: {type: string}
                    name: {type: string}
                owners:
                  type: array
                  description: Controllers between the pods and the workload, as Kind/name.
                  items: {type: string}
                ownersCompleteAfter:
                  type: string
                  format: date-time
                  description: An owner whose pods were last seen by then may be missing from that list.
                firstSeenAt:
                  type: string
                  format: date-time
                  description: The start of the time that the history covers.
                lastSeenAt:
                  type: string
                  format: date-time
                  description: When a pod was last measured, as of the latest write.
                podsSeen:
                  type: integer
                  format: int64
                  description: How many pods ran in that time.
                podsRunning:
                  type: integer
                  format: int64
                  description: How many still run.
                podsOverLimit:
                  type: integer
                  format: int64
                  description: How many of those have passed a limit of their own.
                peak:
                  type: string
                  description: peakBytes, rounded for people.
                logRetentionBytes:
                  type: integer
                  format: int64
                  description: The most logs that any of its nodes keeps for one container.
                requestBytes: &requestBytes
                  type: integer
                  format: int64
                  description: The request on the newest pod, if it has one.
                limitBytes: &limitBytes
                  type: integer
                  format: int64
                  description: The limit on the newest pod, if it has one.
                newestPodStartedAt: &newestPodStartedAt
                  type: string
                  format: date-time
                  description: When that pod started.
                peakBytes: &peakBytes
                  type: integer
                  format: int64
                  description: The most that any pod has held.
                atLeast: &atLeast
                  type: string
                  description: >-
                    Why the figure is only a lower bound, if it is: growing, or cutShort by an
                    eviction or a refused write.
                typicalPeakBytes: &typicalPeakBytes
                  type: integer
                  format: int64
                  description: The median peak of the running pods and the last 20 to end.
                peaks: &peaks
                  type: array
                  description: >-
                    The highest peak, then the highest of the later periods, and so on. Each takes
                    over when the one before it ages out.
                  items:
                    type: object
                    properties:
                      period: {type: string, format: date-time}
                      bytes: {type: integer, format: int64}
                      atLeast: {type: string}
                scopes:
                  type: array
                  description: The same for up to 64 layers, logs and disk emptyDirs.
                  items:
                    type: object
                    properties:
                      kind:
                        type: string
                        description: >-
                          layer, logs or emptyDir. A layer has its container's request and limit.
                      name:
                        type: string
                        description: The container or volume.
                      role:
                        type: string
                        description: init or sidecar, for an init container.
                      retired:
                        type: boolean
                        description: Whether only earlier pods had it.
                      requestBytes: *requestBytes
                      limitBytes: *limitBytes
                      newestPodStartedAt: *newestPodStartedAt
                      peakBytes: *peakBytes
                      atLeast: *atLeast
                      typicalPeakBytes: *typicalPeakBytes
                      peaks: *peaks
                pods:
                  type: array
                  description: The 100 running pods that hold the most, and the last 20 to end.
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      uid: {type: string}
                      startedAt: {type: string, format: date-time}
                      observedAt: {type: string, format: date-time}
                      endedAt: {type: string, format: date-time}
                      completed: {type: boolean}
                      usedBytes: {type: integer, format: int64}
                      peakBytes: {type: integer, format: int64}
                      atLeast: {type: string}
                      scopes:
                        type: string
                        description: >-
                          USED/PEAK in bytes for each of the scopes above, with + if it was growing,
                          or - if the pod lacks it.
                census:
                  type: object
                  description: What the controller needs in order to count each pod once.
                  properties:
                    periods:
                      type: array
                      items:
                        type: object
                        properties:
                          period: {type: string, format: date-time}
                          pods: {type: integer, format: int64}
                    countedUntil:
                      type: string
                      format: date-time
                      description: Every pod that started by then is taken as counted.
                    recent:
                      type: array
                      description: Up to 500 later ones, each as its start and a hash of its UID.
                      items: {type: string}
                evictions:
                  type: array
                  description: The last five eviction records, as a NodeStorageReport has them.
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
---
# Source: plimsoll/templates/controller.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: plimsoll-controller
  namespace: plimsoll
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: controller
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: plimsoll
      app.kubernetes.io/component: controller
---
# Source: plimsoll/templates/agent-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: plimsoll-agent
  namespace: plimsoll
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: agent
---
# Source: plimsoll/templates/controller-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: plimsoll-controller
  namespace: plimsoll
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: controller
---
# Source: plimsoll/templates/viewer-rbac.yaml
# No pod runs as this account. Its tokens are tickets to one pod's file names.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: plimsoll-viewer
  namespace: plimsoll
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: viewer
---
# Source: plimsoll/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-agent
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: agent
rules:
  # Limits, modes and blockers.
  - apiGroups: [""]
    resources: [pods, namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  # The kubelet's thresholds and isolation. Unlike nodes/proxy, this runs nothing on a node.
  - apiGroups: [""]
    resources: [nodes/configz]
    verbs: [get]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # Eviction. The admission policy confines the first two to the agent's node.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # Revising a record, and counting a workload's evictions in an Event on its controller.
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create, patch]
  # A rollout ends a pod's wait.
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get]
  # The node's report.
  - apiGroups: [plimsoll.dev]
    resources: [nodestoragereports]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [plimsoll.dev]
    resources: [nodestoragereports/status]
    verbs: [patch]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, volumeattachments]
    verbs: [get]
  # Deciding who may see file names.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
# Source: plimsoll/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-controller
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: controller
rules:
  - apiGroups: [plimsoll.dev]
    resources: [nodestoragereports]
    verbs: [list, watch]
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
---
# Source: plimsoll/templates/viewer-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-viewer
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: viewer
rules:
  # The API server has no such resources. The agents ask whether a ticket's account may get them.
  # Only a ClusterRoleBinding can grant the second.
  - apiGroups: [plimsoll.dev]
    resources: [podfiles, nodefiles]
    verbs: [get]
---
# Source: plimsoll/templates/viewer-rbac.yaml
# Whoever may view a namespace may read its workloads' histories, and nothing of any other.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-history-reader
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: viewer
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [plimsoll.dev]
    resources: [workloadstoragehistories]
    verbs: [get, list, watch]
---
# Source: plimsoll/templates/viewer-rbac.yaml
# Whoever may edit it may start a history afresh.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-history-deleter
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: viewer
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [plimsoll.dev]
    resources: [workloadstoragehistories]
    verbs: [delete]
---
# Source: plimsoll/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-agent
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: plimsoll-agent
subjects:
  - kind: ServiceAccount
    name: plimsoll-agent
    namespace: plimsoll
---
# Source: plimsoll/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-controller
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: controller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: plimsoll-controller
subjects:
  - kind: ServiceAccount
    name: plimsoll-controller
    namespace: plimsoll
---
# Source: plimsoll/templates/viewer-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-viewer
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: viewer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: plimsoll-viewer
subjects:
  - kind: ServiceAccount
    name: plimsoll-viewer
    namespace: plimsoll
---
# Source: plimsoll/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: plimsoll-controller
  namespace: plimsoll
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: controller
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [plimsoll-controller]
    verbs: [get, list, watch, update]
---
# Source: plimsoll/templates/viewer-rbac.yaml
# Rights for `plimsoll top` and `plimsoll explain`. Bind the two Roles to people; docs/commands.md
# says how.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: plimsoll-usage-reader
  namespace: plimsoll
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: viewer
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
---
# Source: plimsoll/templates/viewer-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: plimsoll-file-reader
  namespace: plimsoll
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: viewer
rules:
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [plimsoll-viewer]
    verbs: [create]
---
# Source: plimsoll/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: plimsoll-controller
  namespace: plimsoll
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: plimsoll-controller}
subjects:
  - {kind: ServiceAccount, name: plimsoll-controller, namespace: plimsoll}
---
# Source: plimsoll/templates/controller.yaml
apiVersion: v1
kind: Service
metadata:
  name: plimsoll-controller
  namespace: plimsoll
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: controller
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: controller
  ports:
    - {name: metrics, port: 9747, targetPort: metrics}
---
# Source: plimsoll/templates/agent.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: plimsoll-agent
  namespace: plimsoll
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: plimsoll
      app.kubernetes.io/component: agent
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app.kubernetes.io/name: plimsoll
        app.kubernetes.io/component: agent
    spec:
      serviceAccountName: plimsoll-agent
      # The agent sees the node through /proc/1/root. It mounts no host path, so it never keeps a
      # dead container's disk in use.
      hostPID: true
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-node-critical
      tolerations:
      - operator: Exists
      containers:
        - name: agent
          image: "localhost/plimsoll:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
            - agent
            - "--count=held"
            - "--eviction-method=status"
            - "--listen=:9745"
            - "--log-format=text"
            - "--log-level=info"
            - "--meter=auto"
            - "--mode=enforce"
            - "--on-limit=evict"
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: POD_UID
              valueFrom:
                fieldRef: {fieldPath: metadata.uid}
          ports:
            - {name: metrics, containerPort: 9745}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 10m
              memory: 64Mi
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
                - BPF # Load the probes and their maps.
                - PERFMON # Attach to tracepoints and read inodes there.
                - SYS_ADMIN # Read the BTF of filesystem modules. Dropped once the probes are loaded.
                - DAC_READ_SEARCH # Measure directories that belong to any user.
                - SYS_PTRACE # Follow /proc/1/root, and see who holds an unlinked file.
                - CHECKPOINT_RESTORE # Measure unlinked files that only a mapping holds.
                - KILL # Stop the processes of an evicted pod.
---
# Source: plimsoll/templates/controller.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: plimsoll-controller
  namespace: plimsoll
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: controller
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: plimsoll
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: plimsoll
        app.kubernetes.io/component: controller
    spec:
      serviceAccountName: plimsoll-controller
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-cluster-critical
      tolerations:
      - key: status-taint.cluster-autoscaler.kubernetes.io/plimsoll-disk
        operator: Exists
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: plimsoll
              app.kubernetes.io/component: controller
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: "localhost/plimsoll:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
            - controller
            - "--keep-history=192h"
            - "--lift-above=10"
            - "--listen=:9747"
            - "--log-format=text"
            - "--log-level=info"
            - "--max-tainted=25"
            - "--taint-below=5"
          ports:
            - {name: metrics, containerPort: 9747}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
# Source: plimsoll/templates/admission-policy.yaml
# RBAC cannot say "its own node". A pod's token names its node, and this compares the two.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: plimsoll-agent-own-node
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: agent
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
      expression: request.userInfo.username == "system:serviceaccount:plimsoll:plimsoll-agent"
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
          dyn(oldObject).spec.?taints.orValue([]).filter(t, t.key != "status-taint.cluster-autoscaler.kubernetes.io/plimsoll-disk") &&
        [[dyn(object), dyn(oldObject)], [dyn(oldObject), dyn(object)]].all(pair, ["spec", "metadata"].all(part,
          pair[0][part].all(field, field in ["taints", "managedFields"] ||
            field in pair[1][part] && pair[0][part][field] == pair[1][part][field])))
      reason: Forbidden
      message: the agent may change nothing of its node, except to lift Plimsoll's taint
---
# Source: plimsoll/templates/backoff-policy.yaml
# A controller replaces a pod as soon as it is Failed. The agent labels a repeat offender with a
# time, and this keeps the kubelet from reporting its end until then. The kubelet tries every 10 s.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: plimsoll-eviction-backoff
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: agent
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
# Source: plimsoll/templates/admission-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: plimsoll-agent-own-node
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: agent
spec:
  policyName: plimsoll-agent-own-node
  validationActions: [Deny]
---
# Source: plimsoll/templates/backoff-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: plimsoll-eviction-backoff
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: agent
spec:
  policyName: plimsoll-eviction-backoff
  validationActions: [Deny]
