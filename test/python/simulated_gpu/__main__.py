"""Speaks the worker protocol for the simulated GPU."""

import argparse
import json
import sys
import time

from .fault import Fault, require
from .jobs import JobRun

PROTOCOL = 1
HEARTBEAT_SECONDS = 1


def send(payload=b"", **fields):
    message = {"protocol": PROTOCOL, "payloadBytes": len(payload), **fields}
    sys.stdout.buffer.write(json.dumps(message).encode() + b"\n" + payload)
    sys.stdout.buffer.flush()


def reply(status, message="", payload=b"", refused=()):
    result = {"status": status, "message": message, "timings": [], "refusedKernels": refused}
    send(payload, result=result)


class Heartbeat:
    def __init__(self):
        self._last = time.monotonic()

    def __call__(self):
        if time.monotonic() - self._last > HEARTBEAT_SECONDS:
            send(heartbeat=True)
            self._last = time.monotonic()


def describe_device(compute_capability):
    return {
        "name": f"Simulated sm_{compute_capability}",
        "kind": "cuda",
        "model": f"Simulated sm_{compute_capability}",
        "threads": {80: 108, 90: 132}[compute_capability],
        "availableBytes": 8 << 30,
        "nativeBf16": True,
        "libraries": {},
        "files": [],
        "computeCapability": compute_capability,
    }


def answer(job, payload, options):
    require(job["timing"] == "none", "the simulated GPU has no times")
    refused = [
        number
        for number, kernel in enumerate(job["kernels"])
        if any("gemm" in stage or "conv" in stage for stage in kernel["stages"])
    ]
    if options.refuse_libraries and refused:
        reply("refused", "the simulated libraries refuse every call", refused=refused)
    else:
        reply("ok", payload=JobRun(job, payload, options.compute_capability, Heartbeat()).run())


def main():
    parser = argparse.ArgumentParser(prog="simulated_gpu", description=__doc__)
    parser.add_argument("--compute-capability", type=int, choices=(80, 90), default=90)
    parser.add_argument(
        "--refuse-libraries", action="store_true", help="refuse matmuls and convolutions"
    )
    options = parser.parse_args()
    send(device=describe_device(options.compute_capability))
    while line := sys.stdin.buffer.readline():
        request = json.loads(line)
        payload = sys.stdin.buffer.read(request.get("payloadBytes", 0))
        try:
            require(request["protocol"] == PROTOCOL, f"unknown protocol {request['protocol']}")
            if "job" in request:
                answer(request["job"], payload, options)
            else:
                reply("ok")
        except Fault as fault:
            reply("failed", str(fault))


if __name__ == "__main__":
    main()
