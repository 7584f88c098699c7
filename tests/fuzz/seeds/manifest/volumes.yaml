- kind: StatefulSet
  metadata: {name: web}
  spec:
    volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: s}}]
    template:
      spec:
        resources: {limits: {cpu: 1.5, hugepages-2Mi: 2Mi}}
        overhead: {memory: 1e6}
        initContainers: [&c {name: c, restartPolicy: Always, resources: {limits: {a.b/c: 1}}}]
        containers: [{<<: *c, ports: [{hostPort: 80}]}]
        volumes:
          - {emptyDir: {sizeLimit: 1Gi}}
          - {persistentVolumeClaim: {claimName: c}}
          - {awsElasticBlockStore: {volumeID: "aws://zone/vol-1"}}
- {kind: Node, metadata: {name: a}, status: {capacity: {pods: 9, cpu: 4, memory: 1Gi, hugepages-2Mi: 4Mi, a.b/c: 9}}}
- {kind: CSINode, metadata: {name: a}, spec: {drivers: [{name: d, allocatable: {count: 3}}]}}
- {kind: StorageClass, metadata: {name: s}, provisioner: d, volumeBindingMode: WaitForFirstConsumer}
- {kind: PersistentVolumeClaim, metadata: {name: c}, spec: {volumeName: v}}
- kind: PersistentVolume
  metadata: {name: v, labels: {topology.kubernetes.io/zone: r-a__r-b}}
  spec: {gcePersistentDisk: {pdName: p}}
- {kind: VolumeAttachment, metadata: {name: t}, spec: {attacher: d, nodeName: a, source: {persistentVolumeName: v}}}
- kind: Pod
  metadata: {name: p, uid: u}
  spec: {nodeName: a, containers: [*c]}
  status: {containerStatuses: [{name: c, resources: {requests: {cpu: 1}}, allocatedResources: {cpu: 2}}]}
- kind: NodeStorageReport
  metadata: {name: a}
  status:
    nodeUID: x
    includedPods: [u]
    filesystems:
      - {roles: [nodefs], capacityBytes: 9e18, availableBytes: 9e18, inodes: 9000, inodesFree: 5000}
      - {roles: [imagefs], capacityBytes: 1, availableBytes: 1, headroomBytes: -9e18}
    csiDrivers: [{name: d, limit: 2, reservedSlots: 1, usedSlots: 2, volumes: [{handle: h}]}]
