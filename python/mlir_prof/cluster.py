import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from .errors import ProfError
from .files import Inputs, resolve_inputs, save_text
from .programs import PathLike, format_flags, run_program
from .views import Json


@dataclass(frozen=True)
class Cluster:
    """Fitted times of collectives. `text` is a cluster file's content."""

    text: str = field(repr=False)
    logs: Inputs = field(default=frozenset(), repr=False, compare=False)

    @staticmethod
    def fit(*logs: PathLike, **options: object) -> "Cluster":
        """Fits sweeps or nccl-tests logs. The options are those of `prof-comm fit`."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "cluster.json")
            run_program("prof-comm", "fit", *logs, "-o", path, *format_flags(**options))
            # A log may be given as COLLECTIVE=FILE.
            named = [os.fspath(log).partition("=")[2] or log for log in logs]
            return Cluster(path.read_text(encoding="utf-8"), resolve_inputs([*logs, *named]))

    @staticmethod
    def load(path: "PathLike | Cluster") -> "Cluster":
        """Reads a cluster file, or takes a cluster or a built-in one's name, such as "dgx-h100"."""
        if isinstance(path, Cluster):
            return path
        if isinstance(path, str) and re.fullmatch(r"(?i)dgx-\w+", path) and not Path(path).exists():
            return Cluster.fit(base=path)
        try:
            data = Path(path).read_bytes()
            return Cluster(data.decode(json.detect_encoding(data)))
        except (OSError, UnicodeError) as error:
            raise ProfError(f"cannot read the cluster file '{os.fspath(path)}': {error}") from error

    @property
    def ranks_per_host(self) -> int:
        """Eight unless the cluster says. prof-opt reports a file that is not valid."""
        try:
            return max(int(json.loads(self.text)["ranks_per_host"]), 1)
        except (ValueError, LookupError, TypeError):
            return 8

    def save(self, path: PathLike) -> None:
        save_text(path, self.text, self.logs)

    @contextmanager
    def as_file(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as folder:
            self.save(path := Path(folder, "cluster.json"))
            yield path

    def query(self, collective: str, size: int, **options: object) -> Json:
        """`size` is in bytes. The options are those of `prof-comm query`, such as `hosts`."""
        flags = format_flags(collective=collective, bytes=size, format="json", **options)
        with self.as_file() as path:
            answer: Json = json.loads(run_program("prof-comm", "query", path, *flags))
        return answer
