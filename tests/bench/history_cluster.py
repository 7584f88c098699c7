#!/usr/bin/env python3
"""A stand-in API server for 5,000 nodes, 150,000 pods and 10,000 Deployments.

    history_cluster.py PORT_FILE

A real one with that many pods needs a larger machine. Each node reports every
67 seconds, and a fifth of the pods use something else each time. Two routes
are the benchmark's own: /writes gives the writes a second in the busiest five
seconds, and /fill gives every workload a history like the first that the
controller wrote.
"""
import collections
import json
import re
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Callable
from urllib.parse import parse_qs, urlparse

NODES, PODS_PER_NODE, WORKLOADS, NAMESPACES = 5000, 30, 10000, 500
HEARTBEAT_SECONDS = 67
MIB = 1 << 20
STARTED = time.time()

histories: dict[str, str] = {}
lease: dict[str, Any] = {}
writes: collections.Counter[int] = collections.Counter()


def stamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def summary(pod: int, turn: int) -> str:
    workload = pod % WORKLOADS
    name, replica = f"service-{workload:05}", pod // WORKLOADS
    used = (40 + (pod % 5 == 0) * (turn % 4) * 30) * MIB
    return f"""{{"uid":"{name}-4c58-9d0e-{replica:012}",
"namespace":"team-{workload % NAMESPACES}",
"name":"{name}-7d9c6b5f4d-{replica:05}",
"workload":{{"apiVersion":"apps/v1","kind":"Deployment","name":"{name}"}},
"startedAt":"{stamp(STARTED - 600)}",
"usedBytes":{used + 21 * MIB},"peakBytes":{150 * MIB + replica},
"requestBytes":{100 * MIB},"limitBytes":{1024 * MIB},"scopes":[
{{"kind":"layer","name":"app","requestBytes":{100 * MIB},
"limitBytes":{1024 * MIB},
"usedBytes":{MIB},"peakBytes":{MIB}}},
{{"kind":"logs","name":"app","usedBytes":{20 * MIB},"peakBytes":{20 * MIB}}},
{{"kind":"emptyDir","name":"scratch",
"usedBytes":{used},"peakBytes":{130 * MIB}}}]}}"""


def report(node: int, turn: int = 0) -> str:
    pods = range(node * PODS_PER_NODE, (node + 1) * PODS_PER_NODE)
    summaries = ",".join(summary(pod, turn) for pod in pods)
    included = json.dumps([f"{pod:036}" for pod in pods])
    return f"""{{"metadata":{{"name":"node-{node}","uid":"r{node}",
"resourceVersion":"1"}},
"status":{{"nodeUID":"n{node}","observedAt":"{stamp(time.time())}",
"expiresAt":"{stamp(time.time() + 240)}",
"logRetentionBytes":{50 * MIB},"includedPods":{included},
"filesystems":[{{"roles":["nodefs","imagefs"],"capacityBytes":{100 << 30},
"availableBytes":{60 << 30}}}],
"podSummaries":[{summaries}]}}}}""".replace("\n", "")


def node_object(node: int) -> str:
    metadata = {"name": f"node-{node}", "uid": f"n{node}"}
    return json.dumps({"metadata": metadata})


def busiest_rate() -> float:
    return max(sum(writes[second + i] for i in range(5))
               for second in list(writes)) / 5


def fill() -> None:
    model = next(iter(histories.values()))
    for workload in range(WORKLOADS):
        text = re.sub(r"service-\d{5}", f"service-{workload:05}", model)
        histories[f"deployment-service-{workload:05}"] = re.sub(
            r"team-\d+", f"team-{workload % NAMESPACES}", text)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: Any) -> None:
        pass

    def reply(self, text: str, status: int = 200) -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def page(self, query: dict[str, list[str]], count: int,
             item: Callable[[int], str]) -> None:
        first = int(query.get("continue", ["0"])[0])
        end = min(count, first + int(query["limit"][0]))
        token = end if end < count else ""
        items = ",".join(map(item, range(first, end)))
        self.reply(f'{{"kind":"List","metadata":{{"resourceVersion":"1",'
                   f'"continue":"{token}"}},"items":[{items}]}}')

    def watch(self, resource: str) -> None:
        self.send_response(200)
        self.end_headers()
        begun = time.time()
        for sent in range(sys.maxsize):
            due = begun + sent * HEARTBEAT_SECONDS / NODES
            time.sleep(max(0, due - time.time()))
            if resource != "nodestoragereports":
                time.sleep(3600)
                continue
            changed = report(sent % NODES, 1 + sent // NODES)
            event = f'{{"type":"MODIFIED","object":{changed}}}\n'
            self.wfile.write(event.encode())

    def do_GET(self) -> None:
        url = urlparse(self.path)
        query, resource = parse_qs(url.query), url.path.split("/")[-1]
        if "watch" in query:
            self.watch(resource)
        elif resource == "nodestoragereports":
            self.page(query, NODES, report)
        elif resource == "nodes":
            self.page(query, NODES, node_object)
        elif resource == "workloadstoragehistories":
            stored = list(histories.values())
            self.page(query, len(stored), stored.__getitem__)
        elif "limit" in query:
            self.page(query, 0, str)
        elif "/leases/" in url.path:
            self.reply(json.dumps(lease), 200 if lease else 404)
        elif resource == "writes":
            self.reply(f"{busiest_rate():.0f}")
        elif resource == "fill":
            fill()
            self.reply("")
        else:
            self.reply('{"resources":[{"name":"deployments",'
                       '"kind":"Deployment","namespaced":true}]}')

    def write(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        writes[int(time.time())] += 1
        if "/leases" in self.path:
            body["metadata"]["resourceVersion"] = str(time.time())
            lease.update(body)
        elif self.command == "POST":
            metadata = body["metadata"]
            metadata.update(namespace=self.path.split("/")[5], generation=1)
            histories[metadata["name"]] = json.dumps(body)
        self.reply(json.dumps(body))

    do_POST = do_PUT = do_PATCH = write


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *arguments: Any) -> None:
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(*arguments)


if __name__ == "__main__":
    server = Server(("127.0.0.1", 0), Handler)
    Path(sys.argv[1]).write_text(str(server.server_port))
    server.serve_forever()
