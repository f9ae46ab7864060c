"""Shows that long work is going on, and how far it is."""

import os
import sys
import threading
import time
from typing import Self

# Before these many seconds nothing is shown. A log then gets a line at each multiple.
LIVE_DELAY, LOG_PERIOD = 2.0, 30.0


class Progress:
    """One line on standard error, which a terminal or a notebook redraws and at the end clears."""

    def __init__(self, activity: str) -> None:
        self.activity = activity
        """It may be changed at any time."""
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._show, daemon=True)
        self._stream = sys.stderr

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def _show(self) -> None:
        if not self._stream or os.environ.get("PROF_PROGRESS") == "off":
            return
        is_live = self._stream.isatty() or "ipykernel" in sys.modules
        start, width = time.monotonic(), 0
        wait = LIVE_DELAY if is_live else LOG_PERIOD
        while not self._done.wait(wait):
            line = f"prof: {self.activity} ({time.monotonic() - start:.0f} s)"
            if is_live:
                width, wait = max(width, len(line)), 0.5
                # From the line's start, so that what others print replaces it.
                print(line.ljust(width), end="\r", file=self._stream, flush=True)
            else:
                print(line, file=self._stream, flush=True)
        if width:
            print(" " * width, end="\r", file=self._stream, flush=True)
