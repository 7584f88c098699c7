# k3s and RKE2. The agent finds their containerd's roots from its mounts.
# Untested: Plimsoll has not been run on it.
agent:
  kubeletRoot: /var/lib/kubelet
