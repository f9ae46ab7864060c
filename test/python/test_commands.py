"""What all the programs have in common: help, versions, options and progress."""

import io
import os
import re
import subprocess
import sys
import time

import pytest

import mlir_prof
from harness import PROGRAMS, ROOT, run_tool
from mlir_prof import progress

BLOCK = ROOT / "examples/transformer_block.mlir"


def test_help_is_short_and_has_every_pass():
    text = run_tool("prof-opt", "--help").stdout
    assert len(text.splitlines()) <= 200
    passes = re.findall(r"(?m)^### `-(\S+)`", (ROOT / "docs/passes.md").read_text())
    assert len(passes) > 15
    assert [name for name in passes if f"--{name} " not in text] == []
    assert "--canonicalize" not in text
    assert "--canonicalize" in run_tool("prof-opt", "--help-hidden").stdout


def test_help_for_one_pass():
    assert "--max-nodes" in run_tool("prof-opt", "--help=export-workflow-graph").stdout
    assert "no pass 'graph'" in run_tool("prof-opt", "--help=graph", status=1).stderr


@pytest.mark.parametrize("name", PROGRAMS)
def test_version(name, monkeypatch):
    monkeypatch.setenv("PROF_PYTHON", sys.executable)
    first = run_tool(name, "--version").stdout.splitlines()[0]
    assert first.replace("comm sweep", "comm-sweep") == f"{name} (prof) {mlir_prof.__version__}"


def test_predict_takes_its_passes_options():
    passes = (
        "--measure-op-cost=device=a100 fusion=none",
        "--estimate-step=launch-us=30 overlap=none",
    )
    whole = "--prof-predict=launch-us=30 device=a100 overlap='none' fusion=none"
    assert run_tool("prof-opt", BLOCK, whole).stdout == run_tool("prof-opt", BLOCK, *passes).stdout


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("devise=h100", "has the option 'devise'"),
        ("microbatches=many", "microbatches=many"),
        ("ranks-per-host=4", "only with cluster="),
    ],
)
def test_predict_refuses_a_wrong_option(option, message):
    done = run_tool("prof-opt", BLOCK, f"--prof-predict={option}", "-o", os.devnull, status=1)
    assert message in done.stderr


def test_the_workers_alone_need_no_library_of_the_rest(tmp_path):
    flags = "-S", ROOT, "-B", tmp_path, "-G", "Ninja", "-DPROF_WORKER_ONLY=ON"
    done = subprocess.run(["cmake", *flags], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert not re.search(r"libz\.|libLLVM|libsqlite", (tmp_path / "build.ninja").read_text())


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_progress_is_drawn_and_then_cleared(monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    monkeypatch.setattr(progress, "LIVE_DELAY", 0)
    with progress.Progress("compiling"):
        deadline = time.monotonic() + 60
        while not screen.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
    first, *_, last, _ = screen.getvalue().split("\r")
    assert first.startswith("prof: compiling (")
    assert last.isspace()


def test_measuring_tells_python_how_far_it_is(prof, monkeypatch):
    activities = []

    class Watched(progress.Progress):
        def __setattr__(self, name, value):
            activities.extend([value] * (name == "activity"))
            super().__setattr__(name, value)

    monkeypatch.setattr(mlir_prof.programs, "Progress", Watched)
    mlir_prof.measure(ROOT / "test/Inputs/step.mlir", device="cpu", db=prof.db, ceilings=False)
    assert any(re.search(r"kernels, \d+ of \d+ done", each) for each in activities)
