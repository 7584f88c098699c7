apiVersion: v1
kind: Pod
metadata:
  name: neighbour
spec:
  dnsPolicy: Default
  containers:
    - name: main
      image: localhost/plimsoll-test:lab
      command: [sh, -c, "while flood /scratch/file 80 /dev/null; do sleep 5; rm /scratch/file; done"]
      volumeMounts: [{name: scratch, mountPath: /scratch}]
  volumes:
    - {name: scratch, emptyDir: {sizeLimit: 100Mi}}
---
apiVersion: v1
kind: Pod
metadata:
  name: flooder
spec:
  dnsPolicy: Default
  containers:
    - name: main
      image: localhost/plimsoll-test:lab
      command: [flood, /scratch/file, "4096", /progress/flooder]
      volumeMounts:
        - {name: scratch, mountPath: /scratch}
        - {name: progress, mountPath: /progress}
  volumes:
    - {name: scratch, emptyDir: {sizeLimit: 100Mi}}
    # Where the writer notes how far it got, to outlive the pod.
    - {name: progress, hostPath: {path: /run/demo, type: DirectoryOrCreate}}
