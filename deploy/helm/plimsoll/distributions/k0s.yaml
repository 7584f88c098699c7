# k0s.
# Untested: Plimsoll has not been run on it.
agent:
  kubeletRoot: /var/lib/k0s/kubelet
