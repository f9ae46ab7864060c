"""Speaks the protocol of docs/worker-protocol.md on standard input and output."""

import json
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

PROTOCOL = 1
HEARTBEAT_SECONDS = 0.25


class Channel:
    def __init__(self) -> None:
        # What a library prints must not land inside a message.
        self._output = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)

    def send(self, message: dict[str, Any], payload: bytes = b"") -> None:
        line = json.dumps(message | {"protocol": PROTOCOL, "payloadBytes": len(payload)})
        try:
            self._output.writelines([line.encode(), b"\n", payload])
            self._output.flush()
        except OSError:
            os._exit(1)

    def receive(self) -> Iterator[tuple[dict[str, Any], bytes]]:
        for line in sys.stdin.buffer:
            message = json.loads(line)
            if message.get("protocol") != PROTOCOL:
                sys.exit(f"error: this worker speaks protocol {PROTOCOL} only")
            yield message, sys.stdin.buffer.read(message.get("payloadBytes", 0))

    def beat(self) -> None:
        self.send({"heartbeat": True})

    @contextmanager
    def beating(self) -> Iterator[None]:
        """For work that ends, however long it takes. A step may loop for ever."""
        done = threading.Event()

        def repeat() -> None:
            while not done.wait(HEARTBEAT_SECONDS):
                self.beat()

        thread = threading.Thread(target=repeat)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


def main() -> None:
    channel = Channel()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    # The caller may hold most of the GPU's memory already.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # Even then XLA stops at 75% of it. JAX refuses to see both names of this variable.
    if "XLA_CLIENT_MEM_FRACTION" not in os.environ:
        os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.98")
    try:
        from .device import describe_device
        from .program import Program

        channel.send({"device": describe_device()})
    except Exception as error:
        needs = "device=xla needs JAX; install it, or name a Python that has it in PROF_PYTHON"
        channel.send({"error": f"{needs} ({sys.executable}: {error})"})
        sys.exit(1)
    for message, payload in channel.receive():
        result: dict[str, Any] = {
            "status": "ok",
            "message": "",
            "timings": [],
            "refusedKernels": [],
        }
        trace = b""
        try:
            if "module" not in message:
                raise ValueError("this worker runs whole modules; use it with device=xla")
            request = message["module"]
            with channel.beating():
                program = Program(payload.decode(), request["arguments"], request["seed"])
            timing, trace = program.profile(request["samples"], channel.beat)
            result["timings"] = [timing]
        except Exception as error:
            status = "out-of-memory" if isinstance(error, MemoryError) else "failed"
            result |= {"status": status, "message": str(error)[:2000]}
        channel.send({"result": result}, trace)


if __name__ == "__main__":
    main()
