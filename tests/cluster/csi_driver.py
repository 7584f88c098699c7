#!/usr/bin/python3
"""The node half of a CSI driver, enough for a real kubelet to mount volumes.

    csi_driver.py NAME LIMIT DIRECTORY

A filesystem volume is a tmpfs. A block volume is the device that
DIRECTORY/HANDLE.device points to. Staging waits while DIRECTORY/HANDLE.hold
exists. The test itself plays the attacher.

Messages are dictionaries from field numbers to values, which saves compiling
csi.proto.
"""

import contextlib
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

KUBELET = Path("/var/lib/kubelet")
VARINT, BYTES = 0, 2
STAGE_UNSTAGE_VOLUME = 1
TMPFS = ["--types", "tmpfs", "csi"]


def encode_varint(number):
    low, high = number & 0x7F, number >> 7
    return bytes([low | 0x80]) + encode_varint(high) if high else bytes([low])


def decode_varint(stream):
    byte = next(stream)
    return byte & 0x7F | decode_varint(stream) << 7 if byte & 0x80 else byte


def encode_field(number, value):
    if isinstance(value, int):
        return encode_varint(number << 3 | VARINT) + encode_varint(value)
    body = encode(value) if isinstance(value, dict) else str(value).encode()
    return encode_varint(number << 3 | BYTES) + encode_varint(len(body)) + body


def encode(message):
    return b"".join(encode_field(*field) for field in message.items())


def decode(data):
    """The top-level fields, each as text."""
    message, stream = {}, iter(data)
    with contextlib.suppress(StopIteration):
        while True:
            tag, value = decode_varint(stream), decode_varint(stream)
            if tag & 7 == BYTES:
                body = bytes([next(stream) for _ in range(value)])
                message[tag >> 3] = os.fsdecode(body)
    return message


def is_mounted(path):
    return subprocess.run(["mountpoint", "--quiet", path]).returncode == 0


def mount(*arguments):
    if not is_mounted(arguments[-1]):
        subprocess.run(["mount", *arguments], check=True)


def unmount(path):
    if is_mounted(path):
        subprocess.run(["umount", path], check=True)


class Driver(grpc.GenericRpcHandler):
    def __init__(self, name, limit, directory):
        self.name, self.limit = name, int(limit)
        self.directory = Path(directory)
        self.socket = KUBELET / "plugins_registry" / f"{name}.sock"

    def service(self, details):
        method = getattr(self, details.method.rpartition("/")[2], None)
        return method and grpc.unary_unary_rpc_method_handler(
            lambda request, _: method(request) or {}, decode, encode)

    def device(self, handle):
        link = self.directory / f"{handle}.device"
        return link.resolve() if link.exists() else None

    def GetInfo(self, _):
        return {1: "CSIPlugin", 2: self.name, 3: self.socket, 4: "1.0.0"}

    def NotifyRegistrationStatus(self, _):
        pass

    def NodeGetInfo(self, _):
        return {1: os.uname().nodename, 2: self.limit}

    def NodeGetCapabilities(self, _):
        return {1: {1: {1: STAGE_UNSTAGE_VOLUME}}}

    def NodeStageVolume(self, request):
        handle, staging = request[1], request[3]
        while (self.directory / f"{handle}.hold").exists():
            time.sleep(0.1)
        if not self.device(handle):
            mount(*TMPFS, staging)

    def NodeUnstageVolume(self, request):
        unmount(request[2])

    def NodePublishVolume(self, request):
        device = self.device(request[1])
        staging, target = request.get(3), Path(request[4])
        if device:
            target.touch()
            mount("--bind", device, target)
        else:
            target.mkdir(exist_ok=True)
            mount(*(["--bind", staging] if staging else TMPFS), target)

    def NodeUnpublishVolume(self, request):
        target = Path(request[2])
        unmount(target)
        if target.is_dir():
            target.rmdir()
        else:
            target.unlink(missing_ok=True)


def main():
    driver = Driver(*sys.argv[1:])
    server = grpc.server(ThreadPoolExecutor(8), [driver])
    server.add_insecure_port(f"unix://{driver.socket}")
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    main()
