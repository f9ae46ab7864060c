"""A failing worker costs one kernel, and the database keeps the rest."""

import json
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness import BIN, run_tool
from small_kernels import ALL_MEASURED, device_name, sources, write_module

WORKER = BIN / "prof-worker-cpu"


@pytest.fixture
def module(prof):
    return write_module(prof)


class FaultyWorker:
    def __init__(self, prof, fault, job_number):
        self.log = prof.write("worker.log", "")
        script = Path(__file__).with_name("faulty_worker.py")
        words = sys.executable, script, WORKER, self.log, fault, job_number
        self.command = " ".join(f'"{word}"' for word in words)

    def count(self, event):
        return self.log.read_text().splitlines().count(event)

    def list_kernels(self):
        return [line for line in self.log.read_text().splitlines() if line.startswith("kernel ")]

    def has_ended(self):
        lines = self.log.read_text().splitlines()
        pids = [line.split()[1] for line in lines if line.startswith("pid")]
        assert pids
        return not any(map(is_running, pids))


def is_running(pid):
    try:
        # An orphan stays a zombie in a container whose first process does not reap.
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except OSError:
        return False


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@pytest.mark.parametrize("fault", ["crash", "hang", "garbage", "failed", "out-of-memory"])
def test_fault_costs_one_kernel(prof, module, fault):
    worker = FaultyWorker(prof, fault, job_number=2)
    costs = prof.measure(module, worker=worker.command, timeout=2 if fault == "hang" else 60)
    assert worker.count("fault") == 1
    (lost,) = (row for row in costs["ops"] if row["source"] != "measured")
    # A kernel that does not fit may be measured on a slice.
    if (fault, lost["source"]) != ("out-of-memory", "interpolated"):
        assert (lost["source"], lost["run_time_us"], costs["unknown_ops"]) == ("unknown", None, 1)
        assert "reason" in prof.annotated.read_text()
    assert eventually(worker.has_ended)


def test_next_run_measures_only_the_lost_kernel(prof, module):
    worker = FaultyWorker(prof, "crash", job_number=2)
    first = prof.measure(module, worker=worker.command)
    before = worker.list_kernels()
    assert sources(prof.measure(module, worker=worker.command)) == ALL_MEASURED
    again = set(worker.list_kernels()[len(before) :])
    # Jobs go in the order of the ops.
    rows = dict(zip(dict.fromkeys(before), first["ops"], strict=True))
    assert [kernel for kernel, row in rows.items() if row["source"] != "measured"] == [before[1]]
    # A kernel whose stored time is noisy is timed again too.
    assert again - {kernel for kernel, row in rows.items() if row["noisy"]} == {before[1]}


def test_strict_makes_a_fault_an_error(prof, module):
    worker = FaultyWorker(prof, "crash", job_number=1)
    assert "error" in prof.measure_error(module, worker=worker.command, strict="true")
    assert worker.count("fault") == 1


def test_login_banner_is_ignored(prof, module):
    script = prof.write("login.sh", f'echo Welcome\necho \'{{"motd": 1}}\'\nexec "{WORKER}"\n')
    assert sources(prof.measure(module, worker=f"sh {script}")) == ALL_MEASURED


def test_missing_worker_is_an_error(prof, module):
    errors = prof.measure_error(module, worker=prof.folder / "absent-worker")
    assert "cannot start the worker" in errors
    assert "absent-worker" in errors


def test_interrupt_keeps_results_and_leaves_no_process(prof, module):
    worker = FaultyWorker(prof, "hang", job_number=3)
    command = [BIN / "prof-opt", module, prof.measure_flag(worker=worker.command, timeout=600)]
    # A shell's background jobs inherit an ignored SIGINT.
    with subprocess.Popen(
        ["env", "--default-signal=INT", *command], stdout=subprocess.DEVNULL
    ) as process:
        try:
            assert eventually(lambda: worker.count("fault") or process.poll() is not None)
            assert process.poll() is None
            process.send_signal(signal.SIGINT)
            assert process.wait(60) != 0
        finally:
            process.kill()
    assert eventually(worker.has_ended)
    kept = prof.measure(module, execute="never", estimate="false", device=device_name(prof.db))
    assert sorted(sources(kept)) == ["measured", "measured", "unknown", "unknown"]


def test_warm_database_starts_no_worker(prof, module):
    # prof-opt starts the worker that lies beside it, so a copy can be given one that logs.
    prof_opt = shutil.copy(BIN / "prof-opt", prof.folder)
    log = prof.write("starts.log", "")
    script = f"#!/bin/sh\necho start >> {shlex.quote(str(log))}\nexec {shlex.quote(str(WORKER))}\n"
    prof.write(WORKER.name, script).chmod(0o755)
    command = prof_opt, module, prof.measure_flag(), "--export-op-costs=format=json"
    cold = json.loads(run_tool(*command).stdout)
    assert (sources(cold), log.read_text()) == (ALL_MEASURED, "start\n")
    # A time that was noisy gets one more try.
    if any(row["noisy"] for row in cold["ops"]):
        cold = json.loads(run_tool(*command).stdout)
        log.write_text("start\n")
    assert json.loads(run_tool(*command).stdout) == cold
    assert log.read_text() == "start\n"
