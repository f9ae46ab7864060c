"""Fills a table within a deadline. A case that fails, crashes or hangs loses only its own row."""

import contextlib
import json
import re
import shutil
import subprocess
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from ..processes import CheckError, Child, Deadline, Scratch
from ..programs import Json
from ..report import Section, shorten
from . import Table
from .case import KEY_COLUMNS, Case
from .csv_file import CsvFile

START_SECONDS = 90
SETUP_COLUMNS = "table", "date", "device", "software"


@dataclass(frozen=True)
class Settings:
    folder: Path
    device: str
    python: str
    environment: Mapping[str, str]
    scratch: Scratch


class _Recorder(Child):
    def __init__(self, table: Table, settings: Settings) -> None:
        super().__init__(
            [settings.python, "-m", __package__, table.recorder, settings.device],
            settings.scratch.make_path(f"{table.stem}.log"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # Many processes import the framework, and only the first need compile it.
            environment={**settings.environment, "PYTHONDONTWRITEBYTECODE": ""},
        )

    def ask(self, request: Json, deadline: Deadline) -> Json:
        assert self.process.stdin
        assert self.process.stdout
        with self.guard(deadline):
            # If it has gone, its last answer or its log says why.
            with contextlib.suppress(BrokenPipeError):
                self.process.stdin.write(json.dumps(request).encode() + b"\n")
                self.process.stdin.flush()
            line = self.process.stdout.readline()
        if line.endswith(b"\n"):
            answer: Json = json.loads(line)
            return answer
        self.wait(Deadline(5))
        return {"error": f"its process {self.describe_end()}", "usable": False}


class _Supervisor:
    def __init__(self, table: Table, settings: Settings, deadline: Deadline) -> None:
        self.table, self.settings, self.deadline = table, settings, deadline
        self.errors: list[tuple[Case, str]] = []
        self._recorder: _Recorder | None = None
        self._next: _Recorder | None = None

    def start(self) -> Json:
        """Replaces the recorder, and returns the new one's first answer."""
        self._end_recorder()
        self._recorder, self._next = self._next or _Recorder(self.table, self.settings), None
        if self.table.isolated and self.settings.device != "cpu":
            # Its imports take seconds, which need not come out of the GPU's time.
            self._next = _Recorder(self.table, self.settings)
        answer = self._recorder.ask({}, self.deadline.within(START_SECONDS))
        if "error" in answer and self.deadline.remaining:
            raise CheckError(f"the recorder did not start: {answer['error']}")
        return answer

    def _end_recorder(self) -> None:
        if self._recorder:
            self._recorder.kill()
        self._recorder = None

    def close(self) -> None:
        self._end_recorder()
        if self._next:
            self._next.kill()

    def record(self, pending: list[Case], file: CsvFile) -> None:
        """Leaves in `pending` the cases that there was no time for."""
        while pending and self.deadline.remaining:
            if not self._recorder:
                if reason := self.start().get("unavailable"):
                    raise CheckError(f"the recorder did not start again: {reason}")
                continue
            case = pending[0]
            request = {"case": asdict(case), "folder": str(file.path.with_suffix(""))}
            answer = self._recorder.ask(request, self.deadline.within(self.table.case_seconds))
            if "rows" in answer:
                key = dict(zip(KEY_COLUMNS, case.key, strict=True))
                file.append(key | row for row in answer["rows"])
            elif not self.deadline.remaining:
                return
            else:
                self.errors.append((case, answer["error"]))
            del pending[0]
            if not answer.get("usable", True):
                # Its other sizes may do the same, and each new process costs seconds.
                pending.sort(key=lambda other: other.series == case.series)
            if self.table.isolated or not answer.get("usable", True):
                self._end_recorder()


def _prepare_folder(table: Table, settings: Settings, setup: Json) -> Path:
    """Each kind of device has its own, so that no table mixes two."""
    folder = settings.folder / re.sub(r"\W+", "-", setup["device"].lower()).strip("-")
    file = CsvFile(folder / "setup.csv", SETUP_COLUMNS)
    row = {"table": table.stem, "date": time.strftime("%Y-%m-%d", time.gmtime()), **setup}
    if row not in file.read():
        file.append([row])
    shutil.copyfile(Path(__file__).with_name("method.md"), folder / "README.md")
    return folder


def fill(table: Table, settings: Settings, section: Section, deadline: Deadline) -> None:
    """Records the cases that the table's file lacks."""
    with contextlib.closing(_Supervisor(table, settings, deadline)) as supervisor:
        answer = supervisor.start()
        if "unavailable" in answer:
            section.add(table.title, "skipped", answer["unavailable"])
            return
        if "error" in answer:
            raise CheckError("the time limit was reached")
        path = _prepare_folder(table, settings, answer["setup"]) / f"{table.stem}.csv"
        file = CsvFile(path, [*KEY_COLUMNS, *table.columns.split()])
        present = {tuple(row[column] for column in KEY_COLUMNS) for row in file.read()}
        cases = table.list_cases(settings.device == "cpu")
        pending = [case for case in cases if case.key not in present]
        try:
            supervisor.record(pending, file)
        finally:
            recorded = len(cases) - len(pending) - len(supervisor.errors)
            detail = f"{recorded} of {len(cases)} cases are in {path}"
            detail += f"; another run goes on with the {len(pending)} left" * bool(pending)
            section.aim(table.title, not pending, detail)
            for case, error in supervisor.errors:
                section.add(" ".join(case.key), "failed", shorten(error, 700))
