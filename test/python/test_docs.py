"""The manual's examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

import samples
from decoder import Decoder
from harness import BIN, ROOT, SANITIZED, run_tool
from log_builder import make_log

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need a GPU, a cluster or another host; other tests run their like.
ELSEWHERE = r"\bssh\b|\bsrun\b|sweep\.jsonl|cuda|step\.results"
# For the one that takes any shapes.
DYNAMIC = """func.func @main(%x: tensor<?x128xf32>, %y: tensor<f32>, %z: tensor<?xf32>)
    -> tensor<?x128xf32> {
  %0 = stablehlo.tanh %x : tensor<?x128xf32>
  return %0 : tensor<?x128xf32>
}"""


def list_blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def list_commands(page):
    lines = "".join(list_blocks(page, "sh")).splitlines()
    return [line for line in lines if line.startswith("prof-") and not re.search(ELSEWHERE, line)]


@pytest.fixture
def run(prof):
    """Runs in a folder that has the files which the examples name."""
    for name in ("step.mlir", "model.mlir"):
        module = prof.write(name, samples.MODULE)
    prof.write("step.hlo", (ROOT / "test/Inputs/scheduled.hlo").read_text())
    prof.write("layers.mlir", Decoder(layers=2).export())
    for name in ("measured.mlir", "old.mlir", "new.mlir"):
        run_tool("prof-opt", module, "--measure-op-cost=device=h100", "-o", prof.folder / name)
    for name in ("TRACE", "TRACE...", "GOOD", "BAD", "my_trace.json.gz"):
        prof.write(name, samples.make_trace())
    for name, hosts in (("n1.log", "a"), ("n2.log", "ab")):
        prof.write(
            name, make_log(hosts=hosts, per_host=8, columns="none -1", bus=1 - 1 / (8 * len(hosts)))
        )
    log = prof.write("nccl.log", make_log(per_host=8))
    run_tool("prof-comm", "fit", log, "-o", prof.folder / "cluster.json")
    prof.write("mine.json", (ROOT / "share/prof/devices/l4.json").read_text())
    (prof.folder / "examples").symlink_to(ROOT / "examples")
    (prof.folder / "in").mkdir()
    np.save(prof.folder / "in/0.npy", np.ones((64, 64), np.float32))
    paths = {"PATH": f"{BIN}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT / "python")}
    environment = os.environ | paths | {"PROF_PYTHON": sys.executable, "CUDA_VISIBLE_DEVICES": ""}

    def run(*command):
        done = subprocess.run(
            command, cwd=prof.folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{command[-1]}\n{done.stderr[-2000:]}"
        return done.stdout

    return run


@pytest.mark.parametrize(
    "page", [each for each in PAGES if list_commands(each)], ids=lambda page: page.name
)
def test_commands(prof, run, page):
    for command in list_commands(page):
        if re.search("batch-size|arg-shapes", command):
            prof.write("model.mlir", DYNAMIC)
        run("bash", "-c", command)


def test_gating(prof, run):
    described, measured = list_blocks(ROOT / "docs/gating.md", "mlir")

    def run_lit(test, commands):
        words = {"%s": test, "%t": "temporary", "%S": "."}
        for line in re.findall(r"// RUN: (.*)", commands):
            run("bash", "-o", "pipefail", "-c", re.sub("%[stS]", lambda m: words[m[0]], line))

    run_lit(prof.write("gate.mlir", described).name, described)
    slower = prof.write("slower.mlir", described.replace("4096", "8192"))
    with pytest.raises(AssertionError, match="prof-diff"):
        run_lit("gate.mlir", described.replace("%s --canonicalize", slower.name))
    for command in list_commands(ROOT / "docs/gating.md")[:2]:
        run("bash", "-c", command)
    device = re.search(
        r'prof.device = .*?\bname = "([^"]+)"',
        run("prof-opt", "model.mlir", "--measure-op-cost=db=team.db"),
    )[1]
    run_lit("model.mlir", measured.replace("NAME", device))


def test_python(run):
    # test_pytorch_models.py has the PyTorch ones.
    pages = (ROOT / "docs" / name for name in ("python.md", "plans.md"))
    blocks = [
        each for page in pages for each in list_blocks(page, "python") if "images" not in each
    ]
    names = "from pathlib import Path\nstep, args, plan = loss, (weights, inputs), data\n"
    output = run(sys.executable, "-c", "".join([*blocks, names, *list_blocks(PAGES[0], "python")]))
    assert output.count("stablehlo.dot_general") >= 4
    assert "model=8" in output


def test_xla(prof, run):
    run(sys.executable, "-c", "".join(list_blocks(ROOT / "docs/xla.md", "python")))
    assert "reduce-scatter" in (prof.folder / "step.pbtxt").read_text()


@pytest.mark.skipif(SANITIZED, reason="Python has no sanitizer's runtime")
def test_sharding(run):
    names = """
import jax, mlir_prof
from functools import partial
from jax.sharding import AbstractMesh, NamedSharding
state = batch = jax.ShapeDtypeStruct((8192, 8192), "bfloat16")
step, mesh = lambda w, x: w - x.T @ (x @ w), AbstractMesh((8, 4), ("data", "model"))
lowered = jax.jit(step).lower(state, batch)
"""
    pages = (ROOT / "docs" / name for name in ("auto-shard.md", "embedding.md"))
    blocks = "".join(block for page in pages for block in list_blocks(page, "python"))
    assert "Plan:" in run(sys.executable, "-c", names + blocks)


def test_pytorch(run):
    output = run(sys.executable, "-c", "".join(list_blocks(ROOT / "docs/pytorch.md", "python")))
    assert "as PyTorch runs it" in output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    text = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "", page.read_text())
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [
                re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in titles
            ]
