apiVersion: v1
kind: Namespace
metadata:
  name: plimsoll
  labels:
    # The agent needs hostPID and capabilities that the baseline profile refuses.
    pod-security.kubernetes.io/enforce: privileged
