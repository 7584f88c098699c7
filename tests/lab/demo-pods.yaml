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
      command:
        - sh
        - -c
        - echo >>/progress/starts; exec flood /scratch/file 4096 /progress/run-$(wc -l </progress/starts)
      volumeMounts:
        - {name: scratch, mountPath: /scratch}
        - {name: progress, mountPath: /progress}
  volumes:
    - {name: scratch, emptyDir: {sizeLimit: 100Mi}}
    # Where the writer notes how far each of its runs got, to outlive the pod.
    - {name: progress, hostPath: {path: /run/demo, type: DirectoryOrCreate}}
