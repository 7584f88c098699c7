apiVersion: v1
kind: List
items:
  - kind: Node
    metadata: {name: full, uid: full}
    status:
      allocatable: &usual {cpu: "4", memory: 16Gi, ephemeral-storage: 90Gi, pods: "110"}
  - kind: Node
    metadata: {name: roomy, uid: roomy}
    status: {allocatable: *usual}
  - kind: Node
    metadata: {name: busy}
    status: {allocatable: *usual}
  - kind: Pod
    metadata: {name: batch, namespace: default}
    spec:
      nodeName: busy
      containers:
        - name: main
          resources:
            requests: {cpu: 3500m}
  - kind: NodeStorageReport
    metadata: {name: full}
    status:
      <<: &fresh {observedAt: "2025-01-01T00:00:00Z", expiresAt: "2200-01-01T00:00:00Z"}
      nodeUID: full
      filesystems:
        - &disk
          roles: [nodefs, imagefs]
          capacityBytes: 107374182400
          availableBytes: 16106127360
          evictionThreshold: {bytes: 10737418240}
  - kind: NodeStorageReport
    metadata: {name: roomy}
    status:
      <<: *fresh
      nodeUID: roomy
      filesystems:
        - {<<: *disk, availableBytes: 85899345920}
