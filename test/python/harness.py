"""Runs prof's programs as a user does."""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("PROF_BIN", ROOT / "build/bin")).resolve()
SHARED_DATA = ROOT.parent / "shared/data"
# Only there to end a hang; the largest models take minutes.
TIMEOUT_SECONDS = 1800
SIMULATED_GPU = "simulated-gpu"
BUILT_IN_DEVICES = tuple(sorted(path.stem for path in (ROOT / "share/prof/devices").iterdir()))
# Those that users get.
PROGRAMS = sorted(
    path.name
    for path in BIN.glob("prof-*")
    if not re.search("test|benchmark|replay|fuzz", path.name)
)
# scripts/sanitize sets it.
SANITIZED = "ASAN_OPTIONS" in os.environ
# Where prof-run runs unless a test says otherwise. pytest's `--device` sets it.
default_device = "cpu"


def shared_file(name):
    path = SHARED_DATA / name
    if not path.exists():
        pytest.skip(f"needs ../shared/data/{name}")
    return path


def write_h100_table(folder):
    """OpenXLA's table says f32 for TF32, and some of its fp8 times are beyond the H100's peak."""
    lines = shared_file("gemm/h100.csv").read_text().splitlines(keepends=True)
    text = "".join(line for line in lines if not line.startswith("f8"))
    (path := folder / "h100.csv").write_text(text.replace("f32,f32,f32,", "tf32,tf32,f32,"))
    return path


def device_flags(device):
    """prof-run's flags for a device or `simulated-gpu`, and any options of its worker."""
    name, *options = device.split()
    if name.startswith("opencl") and options:
        return "--device", name, "--worker", shlex.join([str(BIN / "prof-worker-opencl"), *options])
    if name != SIMULATED_GPU:
        return "--device", name
    python = "exec", "env", f"PYTHONPATH={Path(__file__).parent}", sys.executable
    return "--device", "cuda:0", "--worker", shlex.join([*python, "-m", "simulated_gpu", *options])


def run_tool(name, *args, status=0):
    if name == "prof-run" and "--device" not in args:
        args = *args, *device_flags(default_device)
    command = [str(part) for part in (BIN / name, *args)]
    result = subprocess.run(
        command, capture_output=True, text=True, errors="replace", timeout=TIMEOUT_SECONDS
    )
    assert result.returncode == status, f"{command}\n{result.stderr[-4000:]}"
    return result


def _save(path, array):
    array = np.array(array, order="C")
    # numpy would call this type `<f1`, which it cannot load again.
    np.save(path, array.view("V1") if array.dtype == jnp.float8_e5m2 else array)


def _load(path, expected):
    array = np.load(path)
    if array.dtype.kind == "V":
        array = array.view(expected.dtype)
    assert (array.shape, array.dtype) == (expected.shape, expected.dtype), path
    return array


class Prof:
    """prof's programs, with their files and database in one folder."""

    def __init__(self, folder):
        self.folder = folder
        self.db = folder / "costs.db"
        self.annotated = folder / "annotated.mlir"
        self.device = default_device
        self.run_flags = ()
        # The folder of the latest run, with module.mlir, inputs/ and outputs/.
        self.last_run = None

    def write(self, name, content):
        path = self.folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def measure_flag(self, **options):
        options = {"device": "cpu", "db": self.db, "ceilings": "false"} | options
        # A database that is only read must exist. An empty file is an empty one.
        if options["db"] == self.db and options["device"] in BUILT_IN_DEVICES:
            self.db.touch()
        pairs = (
            f"{name.replace('_', '-')}=" + (f"'{value}'" if " " in str(value) else str(value))
            for name, value in options.items()
        )
        return "--measure-op-cost=" + " ".join(pairs)

    def measure(self, module, **options):
        """Returns the exported costs, and leaves the module in `annotated`."""
        flags = self.measure_flag(**options), "--export-op-costs=format=json"
        return json.loads(run_tool("prof-opt", module, *flags, "-o", self.annotated).stdout)

    def measure_error(self, module, **options):
        """Returns the diagnostics of a measurement that must fail."""
        return run_tool("prof-opt", module, self.measure_flag(**options), status=1).stderr

    def run(self, module, inputs, like, device=None):
        """Runs a module's text. `like` has the results' structure, shapes and types."""
        folder = self.last_run = Path(tempfile.mkdtemp(dir=self.folder))
        (folder / "module.mlir").write_text(module)
        (folder / "inputs").mkdir()
        (folder / "outputs").mkdir()
        for index, array in enumerate(jax.tree.leaves(inputs)):
            _save(folder / f"inputs/{index}.npy", array)
        files = "--inputs", folder / "inputs", "--outputs", folder / "outputs"
        flags = *device_flags(device or self.device), *self.run_flags
        run_tool("prof-run", folder / "module.mlir", *flags, *files)
        leaves, tree = jax.tree.flatten(like)
        return tree.unflatten(
            _load(folder / f"outputs/{index}.npy", leaf) for index, leaf in enumerate(leaves)
        )

    def run_beside_jax(self, function, *args):
        """Returns prof-run's results and JAX's, both shaped like the function's."""
        # On a GPU, the default precision means TF32.
        with nullcontext() if self.device == "cpu" else jax.default_matmul_precision("highest"):
            lowered = jax.jit(function, keep_unused=True).lower(*args)
        expected = jax.device_get(lowered.compile()(*args))
        return self.run(lowered.as_text(debug_info=True), args, expected), expected
