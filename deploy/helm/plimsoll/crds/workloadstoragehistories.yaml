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
