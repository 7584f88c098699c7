# Would rather get an error than be evicted, when its emptyDir of 32Mi is full.
apiVersion: v1
kind: Pod
metadata:
  name: store
  annotations:
    plimsoll.dev/on-limit: refuse
    plimsoll.dev/errno: ENOSPC
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: busybox:1.37
      command: [sleep, 1d]
      volumeMounts: [{name: data, mountPath: /data}]
  volumes:
    - {name: data, emptyDir: {sizeLimit: 32Mi}}
