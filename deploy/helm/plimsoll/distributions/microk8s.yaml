# MicroK8s.
# Untested: Plimsoll has not been run on it.
agent:
  kubeletRoot: /var/snap/microk8s/common/var/lib/kubelet
