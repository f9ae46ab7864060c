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
