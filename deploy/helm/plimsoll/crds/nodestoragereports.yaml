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
