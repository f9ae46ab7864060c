"""The wheel, an install from git and the archive, each away from the checkout."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from harness import PROGRAMS, ROOT
from mlir_prof import __version__

pytestmark = pytest.mark.slow
MODEL = ROOT / "examples/transformer_block.mlir"
SCRIPT = """
import jax, mlir_prof
matrix = jax.ShapeDtypeStruct((256, 256), "float32")
for device in ("cpu", "xla"):
    result = mlir_prof.measure(lambda x: x @ x, matrix, device=device, ceilings=False)
    print(result.rows[0]["source"], result.rows[0]["flops"])
"""


@pytest.fixture
def run(tmp_path):
    environment = {
        name: value for name, value in os.environ.items() if not re.match("PROF_|PYTHON", name)
    }

    def run(*command, **more):
        settings = environment | {"PROF_DB": str(tmp_path / "costs.db")} | more
        return subprocess.check_output(command, cwd=tmp_path, env=settings, text=True)

    return run


def check_install(run, commands, prefix, python, **environment):
    report = run(commands / "prof-opt", MODEL, "--measure-op-cost=device=cpu", "--export-op-costs")
    assert "stablehlo.dot_general" in report
    assert run(python, "-c", SCRIPT, **environment).split() == ["measured", str(2 * 256**3)] * 2
    for program in PROGRAMS:
        folder = commands if (commands / program).exists() else prefix / "bin"
        assert __version__ in run(folder / program, "--version", PROF_PYTHON=str(python))
    for folder in ("clusters", "devices", "runtimes"):
        names = [
            {each.name for each in (root / "share/prof" / folder).iterdir()}
            for root in (ROOT, prefix)
        ]
        assert names[0] == names[1]
    # PyTorch is in the tests' own Python.
    script = ROOT / "examples/train_llama.py", "--model", "tiny"
    flags = "--world-size", "8", "--device", "h100", "--report", "report.html"
    assert "It fits." in run(commands / "prof-torch", *flags, *script, PROF_PYTHON=sys.executable)
    for program in ("prof-opt", "prof-worker-cpu"):
        libraries = re.findall(r"=> (.+) \(0x", run("ldd", prefix / "bin" / program))
        foreign = [each for each in libraries if not each.startswith(str(prefix))]
        assert all(re.search(r"/lib(c|m|mvec|gcc_s|stdc\+\+)\.so", each) for each in foreign), (
            foreign
        )


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip(run, tmp_path, source):
    run(sys.executable, "-m", "venv", "venv")
    commands = tmp_path / "venv/bin"
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(commands / "pip", "wheel", "--no-deps", ROOT)
        requirement = next(tmp_path.glob("*.whl"))
    run(commands / "pip", "install", requirement)
    run(commands / "pip", "install", "mlir-prof[jax]")
    (prefix,) = tmp_path.glob("venv/lib/*/site-packages/mlir_prof/_native")
    check_install(run, commands, prefix, commands / "python")


def test_archive(run, tmp_path):
    run("cpack", "--config", ROOT / "build/CPackConfig.cmake", "-B", "packed")
    shutil.unpack_archive(next(tmp_path.glob("packed/*.tar.gz")), tmp_path / "an öther place")
    shutil.rmtree(tmp_path / "packed")
    (prefix,) = tmp_path.glob("an öther place/*")
    check_install(
        run, prefix / "bin", prefix, sys.executable, PYTHONPATH=str(prefix / "share/prof")
    )
