"""Lets the recordings of ranks that send to each other, as a pipeline's stages do, run together.

A rank that sends or receives asks for its peer to be recorded too. Integers, such as the shapes
that stages tell each other, really pass between them, as files in a shared folder.
"""

import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

POLL_SECONDS = 0.01


def publish(path: Path, data: bytes) -> None:
    """Another process sees all of it or nothing."""
    draft = path.with_name(f"draft-{path.name}")
    draft.write_bytes(data)
    draft.replace(path)


class Peers:
    def __init__(self, folder: Path, rank: int) -> None:
        self._folder, self._rank = folder, rank
        self._counts: Counter[tuple[str, int, int]] = Counter()

    def _find_message(self, channel: str, source: int, target: int) -> Path:
        key = channel, source, target
        if not self._counts[key]:
            for rank in (source, target):
                (self._folder / f"wanted-{rank}").touch()
        self._counts[key] += 1
        return self._folder / f"message-{channel}-{source}-{target}-{self._counts[key]}"

    def send(self, channel: str, peer: int, data: bytes | None) -> None:
        """With None, the receiver does not ask for the data."""
        path = self._find_message(channel, self._rank, peer)
        if data is not None:
            publish(path, data)

    def receive(self, channel: str, peer: int) -> Callable[[], bytes]:
        """Returns what waits for the data, which are empty if the peer does not know them."""
        path = self._find_message(channel, peer, self._rank)

        def wait() -> bytes:
            while not path.exists() and not (self._folder / f"ended-{peer}").exists():
                time.sleep(POLL_SECONDS)
            return path.read_bytes() if path.exists() else b""

        return wait
