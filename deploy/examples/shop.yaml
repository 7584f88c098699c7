# Two workloads for the guides. The kubelet sees nothing wrong with either.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
# Keeps a cache of 40Mi, and has no limit.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: main
          image: busybox:1.37
          command: [sh, -c, "dd if=/dev/zero of=/cache/pages bs=1M count=40; exec sleep 1d"]
          volumeMounts: [{name: cache, mountPath: /cache}]
      volumes:
        - {name: cache, emptyDir: {}}
---
# Needs 180Mi for a moment, twice a minute, under a limit of 100Mi. Like tmpfile(3), it deletes its
# temporary file as soon as it has opened it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: resizer
  namespace: shop
spec:
  selector:
    matchLabels: {app: resizer}
  template:
    metadata:
      labels: {app: resizer}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: main
          image: busybox:1.37
          command:
            - sh
            - -c
            - |
              while true; do
                { rm /work/frames; dd if=/dev/zero bs=1M count=180; sleep 3; } >/work/frames
                sleep 27
              done
          volumeMounts: [{name: work, mountPath: /work}]
      volumes:
        - {name: work, emptyDir: {sizeLimit: 100Mi}}
