"""Sets steps that are measured op by op on the CPU against real eager ones.

As a script, it is the DDP job: for `prof-torch`, and for real under `torch.distributed.run`.
"""

import functools
import json
import multiprocessing
import pickle
import re
import statistics
import sys
import tempfile
import timeit
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

import mlir_prof
from common import run
from frameworks import print_error
from mlir_prof.pytorch.job import Job
from mlir_prof.pytorch.launching import record
from whole_runs import print_header, print_row

from .models import LLAMA_SMALL, Case, Step, build, make_optimizer, make_step, set_up
from .real_steps import time_steps

CASES = {
    "MLP": Case("mlp", 256, 1024),
    "BERT": Case("bert", 2, 128),
    "ResNet-50": Case("resnet50", 4, 224),
    "Llama": Case("llama", 2, 256, config=LLAMA_SMALL),
    "EfficientNet": Case("efficientnet_b0", 4, 160),
    "Swin": Case("swin_t", 2, 224),
}
TURN_SECONDS = 3


@functools.cache
def _start(name: str, mode: str) -> Step:
    step = set_up(replace(CASES[name], mode=mode), "cpu")
    step()
    return step


def _time(name: str, mode: str) -> float:
    return statistics.median(time_steps(_start(name, mode), "cpu", TURN_SECONDS, 3)) / 1e6


def _compare(name: str, mode: str, rounds: int) -> None:
    setup = functools.partial(set_up, replace(CASES[name], mode=mode), "cpu")
    module = record(Job(None, setup=pickle.dumps(setup)))
    # A job has a process of its own. In this one, earlier models would change its page faults.
    with multiprocessing.get_context("spawn").Pool(1) as job:
        results, theirs = [], [job.apply(_time, (name, mode))]
        for _ in range(rounds):
            results.append(
                mlir_prof.measure(module, device="cpu", refresh=True, ceilings=False, strict=True)
            )
            theirs.append(job.apply(_time, (name, mode)))
    ours = [each.step_time_us / 1e6 for each in results]
    print_error(f"Measured against the eager step, {mode}", name, ours, theirs, 0.1)
    ranges = (each.step_time_range_us for each in results)
    low, high = (statistics.median(ends) / 1e3 for ends in zip(*ranges, strict=True))
    real = 1e3 * statistics.median(theirs)
    span = f"{low:.0f} to {high:.0f} ms"
    print_row("Its likely range", name, span, f"{real:.0f} ms", low <= real <= high)


def benchmark_steps(rounds: int, names: list[str]) -> None:
    print_header()
    for name in names or CASES:
        for mode in ("infer", "train"):
            _compare(name, mode, rounds)


def _run_job() -> None:
    dist.init_process_group("gloo")
    case = CASES["Llama"]
    model, batch = build(case, "cpu")
    wrapped = torch.nn.parallel.DistributedDataParallel(model)
    step = make_step(case, "cpu", wrapped, batch, make_optimizer(case, model))
    for _ in range(5):
        step()
    # Both ranks must take as many steps.
    seconds = statistics.median(timeit.repeat(step, number=1, repeat=7))
    with torch.profiler.profile(record_shapes=True) as profile:
        step()
    events = (each for each in profile.events() if each.name.startswith("gloo:"))
    sizes = [[each.name, 4 * each.input_shapes[0][0]] for each in events]
    if not dist.get_rank():
        print(json.dumps({"seconds": seconds, "collectives": sizes}))


def benchmark_gloo(rounds: int) -> None:
    def run_for_real() -> dict[str, Any]:
        launcher = "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"
        answer: dict[str, Any] = json.loads(
            run(sys.executable, "-m", *launcher, "-m", __spec__.name)
        )
        return answer

    ours, theirs = [], [run_for_real()]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "step.mlir")
        for number in range(rounds):
            options = "--world-size=2", "--device=cpu", "--format=json", "-o", path
            output = run("prof-torch", *options, f"--db={folder}/{number}.db", "-m", __spec__.name)
            ours.append(json.loads(output.splitlines()[-1])["step_time_us"] / 1e6)
            theirs.append(run_for_real())
        lines = path.read_text().splitlines()
    found = (re.search(r'bytes = (\d+) : i64, collective = "(\w+)"', line) for line in lines)
    recorded = Counter((f"gloo:{each[2]}", int(each[1])) for each in found if each)
    is_same = recorded == Counter(map(tuple, theirs[0]["collectives"]))
    print_header()
    print_error(
        "Two ranks of DDP on gloo", "Llama", ours, [each["seconds"] for each in theirs], 0.15
    )
    print_row("Its collectives", "Llama", f"{recorded.total()}", "The real ones", is_same)


if __name__ == "__main__":
    _run_job()
