apiVersion: v2
name: plimsoll
description: Enforces pods' ephemeral-storage limits as they write, and schedules on real free disk
type: application
version: 0.2.0
appVersion: 0.2.0
# ValidatingAdmissionPolicy, the node's name in a token, and appArmorProfile all need 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [ephemeral-storage, ebpf, eviction, scheduler]
