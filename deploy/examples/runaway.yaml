# Soon after it starts, it tries to write 4Gi into an emptyDir of 100Mi.
apiVersion: v1
kind: Pod
metadata:
  name: runaway
  namespace: shop
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.37
      command: [sh, -c, "sleep 10; exec dd if=/dev/zero of=/scratch/dump bs=1M count=4096"]
      volumeMounts: [{name: scratch, mountPath: /scratch}]
  volumes:
    - {name: scratch, emptyDir: {sizeLimit: 100Mi}}
