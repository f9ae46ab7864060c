"""Measures prof against JAX on the CPU, and prints a Markdown table.

Needs the build (`PROF_BIN`, default `build/bin`), the `shared` folder beside the checkout, an idle
machine, and 16 GB of memory for the 48-layer GPT.
"""

import argparse
import contextlib
import importlib
import multiprocessing
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from common import BIN, SHARED_DATA, measure, run
from whole_runs import (
    STEP_MODELS,
    compare_isolated,
    new_database,
    print_header,
    print_row,
    whole_program_seconds,
)

# Each model's function in the shared zoo, and its arguments.
MODELS: dict[str, tuple[str, dict[str, int]]] = {
    "mlp": ("mlp", {}),
    "alexnet": ("alexnet", {"batch": 8}),
    "resnet50": ("resnet50", {}),
    "gpt2": ("gpt", {}),
    "dpsgd": ("dpsgd", {}),
    "gpt2-48": ("gpt", {"layers": 48}),
}
COLD_TARGETS = {"gpt2": 0.5, "gpt2-48": 0.2}
FIGURES = ("step", "isolated", "cold", "warm", "llama")

# Set only in the peer's process.
_peer_step: Callable[[], object]


def _compile_in_peer(model: str, module: Path) -> float:
    """Writes the model's text, and returns the seconds that compiling it takes."""
    global _peer_step
    os.environ["JAX_PLATFORMS"] = "cpu"
    import jax
    import numpy as np

    sys.dont_write_bytecode = True
    sys.path.insert(0, str(SHARED_DATA / "models"))
    builder, sizes = MODELS[model]
    function, shapes = getattr(importlib.import_module("zoo"), builder)(**sizes)
    lowered = jax.jit(function).lower(*shapes)
    module.write_text(lowered.as_text(debug_info=True))
    start = time.perf_counter()
    compiled = lowered.compile()
    seconds = time.perf_counter() - start

    rng = np.random.default_rng(0)
    # Repeating a pool is much quicker than drawing a billion values.
    floats = 0.02 * rng.standard_normal(1_000_003, np.float32)
    labels = rng.integers(0, 10, 1009)

    def make_up(spec: jax.ShapeDtypeStruct) -> jax.Array:
        pool = labels if np.issubdtype(spec.dtype, np.integer) else floats
        return jax.numpy.array(np.resize(pool, spec.shape), spec.dtype)

    args = jax.block_until_ready(jax.tree.map(make_up, shapes))

    def step() -> object:
        return jax.block_until_ready(compiled(*args))

    _peer_step = step
    return seconds


def _step_in_peer() -> float:
    start = time.perf_counter()
    outputs = _peer_step()
    seconds = time.perf_counter() - start
    # Freeing the results is no part of the step.
    del outputs
    return seconds


@dataclass(frozen=True)
class Peer:
    """A jitted JAX step in a process of its own, so that its memory can be given back."""

    process: ProcessPoolExecutor
    module: Path
    compile_seconds: float
    first_step_seconds: float

    def time_steps(self, count: int) -> float:
        return statistics.median(self.process.submit(_step_in_peer).result() for _ in range(count))


@contextlib.contextmanager
def start_peer(model: str, folder: Path) -> Iterator[Peer]:
    module = folder / f"{model}.mlir"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        compile_seconds = process.submit(_compile_in_peer, model, module).result()
        yield Peer(process, module, compile_seconds, process.submit(_step_in_peer).result())


def time_command(*command: str | Path) -> float:
    return measure(*command).seconds


def measure_flag(database: Path) -> str:
    return f"--measure-op-cost=device=cpu db={database}"


def benchmark_steps(
    models: Sequence[str], figures: Sequence[str], rounds: int, folder: Path
) -> None:
    """The `step` and `isolated` figures, which share their runs of `prof-run`."""
    errors = []
    for model in models:
        theirs, ours = [], []
        with start_peer(model, folder) as peer:
            samples = max(2, min(30, round(3 / peer.first_step_seconds)))
            for _ in range(rounds):
                theirs.append(peer.time_steps(samples))
                ours.append(whole_program_seconds(peer.module, "cpu", samples))
        whole, jitted = statistics.median(ours), statistics.median(theirs)
        if "step" in figures:
            ratio = whole / jitted
            detail = f"{whole * 1e3:.1f} ms / {jitted * 1e3:.1f} ms"
            figure = "`prof-run --time` / JAX step"
            print_row(figure, model, f"{ratio:.2f}", "≤ 1.15", ratio <= 1.15, detail, theirs)
        if "isolated" in figures:
            error = compare_isolated(model, peer.module, "cpu", samples, rounds + 1, folder)
            errors.append(abs(error))
    if len(errors) > 1:
        mean = statistics.mean(errors)
        label = f"{len(errors)} models"
        print_row("Isolated total, mean error", label, f"{mean:.1%}", "≤ 5%", mean <= 0.05)


def benchmark_cold(model: str, rounds: int, folder: Path) -> None:
    steps, colds = [], []
    with start_peer(model, folder) as peer:
        for _ in range(rounds):
            steps.append(peer.time_steps(1))
            flag = measure_flag(new_database(folder))
            colds.append(time_command(BIN / "prof-opt", peer.module, flag, "-o", os.devnull))
    # Seven rounds run all eight steps; with fewer, the mean stands in for the rest.
    eight_steps = peer.first_step_seconds + 7 * statistics.mean(steps)
    cold, target = statistics.median(colds), COLD_TARGETS[model]
    ratio = cold / (peer.compile_seconds + eight_steps)
    detail = f"{cold:.1f} s / ({peer.compile_seconds:.1f} s + {eight_steps:.1f} s)"
    if rounds < 7:
        detail += f", scaled from {rounds + 1} steps"
    figure = "Cold measurement / (JAX compile + 8 steps)"
    print_row(figure, model, f"{ratio:.2f}", f"≤ {target}", ratio <= target, detail, steps)


def benchmark_warm(rounds: int, folder: Path) -> None:
    # prof-opt starts the worker that lies beside it, so a copy can be given one that logs.
    prof_opt = Path(shutil.copy(BIN / "prof-opt", folder))
    log, worker = folder / "worker-starts", folder / "prof-worker-cpu"
    real_worker = shlex.quote(str(BIN / worker.name))
    worker.write_text(f'#!/bin/sh\necho >> {shlex.quote(str(log))}\nexec {real_worker} "$@"\n')
    worker.chmod(0o755)

    reprint = prof_opt, SHARED_DATA / "models/gpt2_train.mlir", "-o", os.devnull
    flag = measure_flag(new_database(folder))
    # The second run times again the kernels that were noisy in the first.
    for _ in range(2):
        run(*reprint, flag)
    log.unlink()
    plain, warm = [], []
    for _ in range(3 * rounds):
        plain.append(time_command(*reprint))
        warm.append(time_command(*reprint, flag))
    ours, theirs = statistics.median(warm), statistics.median(plain)
    starts = len(log.read_text().splitlines()) if log.exists() else 0
    print_row(
        "Warm measurement / parse and print",
        "gpt2",
        f"{ours / theirs:.2f}, {starts} workers",
        "≤ 2, no worker",
        ours / theirs <= 2 and starts == 0,
        f"{ours:.2f} s / {theirs:.2f} s",
        plain,
    )


def peak_bytes_of_tree(root: int) -> int:
    """Sums the peak resident sizes of a process and its living descendants."""
    parents, peaks = {}, {}
    for path in Path("/proc").glob("[0-9]*/status"):
        # A process may end at any moment.
        with contextlib.suppress(OSError, KeyError):
            fields = dict(line.partition(":")[::2] for line in path.read_text().splitlines())
            pid = int(path.parent.name)
            peaks[pid] = 1024 * int((fields.get("VmHWM") or fields["VmRSS"]).split()[0])
            parents[pid] = int(fields["PPid"])
    family = [root]
    for member in family:
        family.extend(pid for pid, parent in parents.items() if parent == member)
    return sum(peaks.get(pid, 0) for pid in family)


def benchmark_llama(folder: Path) -> None:
    module = SHARED_DATA / "third-party-models/stablehlo_llama31_8b_tp_sdy.mlir"
    command = BIN / "prof-opt", module, measure_flag(new_database(folder)), "-o", os.devnull
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            peak = max(peak, peak_bytes_of_tree(process.pid))
            time.sleep(0.25)
    seconds = time.perf_counter() - start
    if process.returncode != 0:
        sys.exit(f"error: prof-opt failed on {module.name}")
    print_row("Cold measurement, time", "Llama 8B", f"{seconds:.0f} s", "< 300 s", seconds < 300)
    figure, detail = "Cold measurement, peak memory", "prof-opt and its worker"
    print_row(figure, "Llama 8B", f"{peak / 1e9:.1f} GB", "< 8 GB", peak < 8e9, detail)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--figure", action="append", choices=FIGURES, help="only this figure; may be repeated"
    )
    parser.add_argument(
        "--model", action="append", choices=[*MODELS, "llama"], help="only this model; likewise"
    )
    parser.add_argument("--rounds", type=int, default=2, help="turns for each side (default: 2)")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not SHARED_DATA.is_dir():
        print(f"skipped {', '.join(FIGURES)}: {SHARED_DATA} is absent", file=sys.stderr)
        return
    for tool in ("prof-opt", "prof-run"):
        if not (BIN / tool).exists():
            sys.exit(f"error: {BIN / tool} is missing; build first, or set PROF_BIN")
    figures, models = options.figure or FIGURES, options.model or [*MODELS, "llama"]

    print_header()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["PROF_DB"] = str(new_database(folder))
        if "step" in figures or "isolated" in figures:
            chosen = [model for model in STEP_MODELS if model in models]
            benchmark_steps(chosen, figures, options.rounds, folder)
        for model in COLD_TARGETS:
            if "cold" in figures and model in models:
                benchmark_cold(model, options.rounds, folder)
        if "warm" in figures and "gpt2" in models:
            benchmark_warm(options.rounds, folder)
        if "llama" in figures and "llama" in models:
            benchmark_llama(folder)


if __name__ == "__main__":
    main()
