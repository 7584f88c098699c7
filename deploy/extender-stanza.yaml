# Add this to your scheduler's KubeSchedulerConfiguration to check every pod against real free
# disk. docs/install.md says where the address and the three files come from.
extenders:
  - urlPrefix: https://EXTENDER_ADDRESS:8443
    filterVerb: filter
    prioritizeVerb: prioritize
    preemptVerb: preempt
    weight: 2
    nodeCacheCapable: true
    # While the extender is away, pods are scheduled as if it did not exist. Its own pod needs that.
    ignorable: true
    httpTimeout: 2s
    enableHTTPS: true
    tlsConfig:
      serverName: plimsoll-extender.plimsoll.svc
      caFile: /etc/kubernetes/plimsoll/ca.crt
      certFile: /etc/kubernetes/plimsoll/client.crt
      keyFile: /etc/kubernetes/plimsoll/client.key
