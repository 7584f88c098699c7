# Writes 2Mi a second to a hostPath, which no limit covers. It stops at 600Mi, and removes the file
# when it is deleted.
apiVersion: v1
kind: Pod
metadata:
  name: uploads
  namespace: shop
spec:
  containers:
    - name: main
      image: busybox:1.37
      command:
        - sh
        - -c
        - |
          trap 'rm -f /uploads/incoming; exit' TERM
          for second in $(seq 300); do head -c 2097152 /dev/zero >>/uploads/incoming; sleep 1; done
          sleep 1d & wait
      volumeMounts: [{name: uploads, mountPath: /uploads}]
  volumes:
    - {name: uploads, hostPath: {path: /var/lib/shop-uploads, type: DirectoryOrCreate}}
