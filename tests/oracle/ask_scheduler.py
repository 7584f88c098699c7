#!/usr/bin/python3
"""Asks a real kube-scheduler for its verdicts. It takes over the lab it is in.

    ask_scheduler.py <CASES >VERDICTS

Each line is a case, with a `pod` and a `cluster` that has one node. It comes
back with `fits` and the sorted `reasons`. Each case has the API server to
itself, and a scheduler that starts once its objects are there.
"""

import copy
import http.client
import json
import os
import re
import ssl
import subprocess
import sys
import tempfile
import time

PKI = os.environ["LAB_STATE"] + "/pki"
SCHEDULER = "oracle"
PATIENCE_SECONDS = 120
COLLECTIONS = {
    "Namespace": "/api/v1/namespaces",
    "ServiceAccount": "/api/v1/namespaces/{}/serviceaccounts",
    "RuntimeClass": "/apis/node.k8s.io/v1/runtimeclasses",
    "Node": "/api/v1/nodes",
    "Pod": "/api/v1/namespaces/{}/pods",
    "PersistentVolume": "/api/v1/persistentvolumes",
    "PersistentVolumeClaim": "/api/v1/namespaces/{}/persistentvolumeclaims",
    "StorageClass": "/apis/storage.k8s.io/v1/storageclasses",
    "CSINode": "/apis/storage.k8s.io/v1/csinodes",
    "CSIDriver": "/apis/storage.k8s.io/v1/csidrivers",
    "CSIStorageCapacity":
        "/apis/storage.k8s.io/v1/namespaces/{}/csistoragecapacities",
    "VolumeAttachment": "/apis/storage.k8s.io/v1/volumeattachments",
}
WRITTEN_METADATA = ("name", "namespace", "labels", "annotations",
                    "finalizers", "ownerReferences")


class Api:
    def __init__(self):
        tls = ssl.create_default_context(cafile=f"{PKI}/ca.crt")
        tls.load_cert_chain(f"{PKI}/admin.crt", f"{PKI}/admin.key")
        self.connection = http.client.HTTPSConnection("10.96.0.1", context=tls)

    def call(self, method, path, body=None, tolerate=()):
        kind = "merge-patch+json" if method == "PATCH" else "json"
        self.connection.request(method, path, body and json.dumps(body),
                                {"Content-Type": f"application/{kind}"})
        response = self.connection.getresponse()
        answer = json.load(response)
        if response.status >= 300 and response.status not in tolerate:
            sys.exit(f"{method} {path}: {answer['message']}")
        return answer


def namespace_of(item):
    return item["metadata"].get("namespace", "default")


def collection_of(item):
    return COLLECTIONS[item["kind"]].format(namespace_of(item))


def path_of(item):
    return f"{collection_of(item)}/{item['metadata']['name']}"


class Stage:
    """One case's objects, as they were saved, with nothing to change them."""

    def __init__(self, api):
        self.api, self.paths, self.new_uids = api, [], {}

    def admit(self, pod):
        """Creates what admission wants to see before it takes the pod."""
        namespace, spec = namespace_of(pod), pod["spec"]
        for item in (
            {"kind": "Namespace", "metadata": {"name": namespace}},
            {"kind": "ServiceAccount",
             "metadata": {"name": "default", "namespace": namespace}},
        ):
            self.api.call("POST", collection_of(item), item, tolerate=[409])
        if "runtimeClassName" in spec:
            self.api.call("POST", COLLECTIONS["RuntimeClass"], {
                "metadata": {"name": spec["runtimeClassName"]},
                "handler": "any", "overhead": {"podFixed": spec["overhead"]},
            }, tolerate=[409])

    def create(self, saved):
        item, path = copy.deepcopy(saved), path_of(saved)
        item["metadata"] = {key: value
                            for key, value in item["metadata"].items()
                            if key in WRITTEN_METADATA}
        for owner in item["metadata"].get("ownerReferences", []):
            owner["uid"] = self.new_uids.get(owner["uid"], owner["uid"])
        if item["kind"] == "Pod":
            self.admit(item)
            item["spec"]["schedulerName"] = SCHEDULER

        created = self.api.call("POST", collection_of(item), item)
        self.paths.append(path)
        self.new_uids[saved["metadata"].get("uid")] = \
            created["metadata"]["uid"]
        if item["kind"] == "Node":  # admission has tainted it as not ready
            taints = item.get("spec", {}).get("taints")
            self.api.call("PATCH", path, {"spec": {"taints": taints}})
        elif item.get("status"):
            self.api.call("PATCH", f"{path}/status",
                          {"status": item["status"]})
        if "deletionTimestamp" in saved["metadata"]:
            self.api.call("DELETE", path)

    def clear(self):
        for path in reversed(self.paths):
            self.api.call("PATCH", path, {"metadata": {"finalizers": None}})
            self.api.call("DELETE", path, {"gracePeriodSeconds": 0},
                          tolerate=[404])


def start_scheduler(config):
    """It neither preempts nor waits for volumes, so the filters decide."""
    json.dump({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": f"{PKI}/scheduler.conf"},
        "leaderElection": {"leaderElect": False},
        "profiles": [{"schedulerName": SCHEDULER, "plugins": {
            "postFilter": {"disabled": [{"name": "*"}]},
            "preBind": {"disabled": [{"name": "*"}]},
        }}],
    }, config)
    config.flush()
    with open(os.environ["LAB_STATE"] + "/log/oracle.log", "a") as log:
        return subprocess.Popen(
            ["kube-scheduler", "--config", config.name, "--secure-port", "0"],
            stderr=log)


def reasons_in(message):
    """From "0/1 nodes are available: 1 Too many pods, 1 Insufficient cpu."."""
    reasons = re.fullmatch(r"0/1 nodes are available: (?:1 )?(.*)\.", message)
    return sorted(reasons[1].split(", 1 ")) if reasons else [message]


def await_reasons(api, path):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        for condition in api.call("GET", path)["status"].get("conditions", []):
            if condition["status"] == "True":
                return []
            return reasons_in(condition["message"])
        time.sleep(0.05)
    sys.exit(f"{path}: the scheduler gave no verdict")


def ask(api, case):
    stage = Stage(api)
    # Pods come first, since claims may name them as their owners.
    for item in sorted([case["pod"], *case["cluster"]["items"]],
                       key=lambda item: item["kind"] != "Pod"):
        stage.create(item)
    with tempfile.NamedTemporaryFile("w") as config:
        scheduler = start_scheduler(config)
        try:
            reasons = await_reasons(api, path_of(case["pod"]))
        finally:
            scheduler.kill()
            scheduler.wait()
    stage.clear()
    return case | {"fits": not reasons, "reasons": reasons}


def main():
    for service in "kubelet", "scheduler", "controller-manager":
        subprocess.run(["tests/lab/lab", "stop", service], check=True)
    api = Api()
    api.call("DELETE", COLLECTIONS["Node"])
    for line in sys.stdin:
        verdict = ask(api, json.loads(line))
        print(json.dumps(verdict, separators=(",", ":")), flush=True)


if __name__ == "__main__":
    main()
