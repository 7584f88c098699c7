# Needs 20Gi of disk, which only Plimsoll's scheduler can tell: the pod requests none.
apiVersion: v1
kind: Pod
metadata:
  name: indexer
spec:
  schedulerName: plimsoll
  containers:
    - name: main
      image: busybox:1.37
      command: [sleep, 1d]
      volumeMounts: [{name: index, mountPath: /index}]
  volumes:
    - {name: index, emptyDir: {sizeLimit: 20Gi}}
