"""Checks a predicted pipeline against two real ranks, and times the simulation of large ones.

Needs the build (`PROF_BIN`, default `build/bin`), the `shared` folder beside the checkout, MPI, and
an idle machine with two cores.
"""

import argparse
import itertools
import json
import os
import statistics
import tempfile
from pathlib import Path

import jax

from common import SHARED_DATA, measure, print_cells, print_titles
from decoder import Decoder
from parallel_steps import Variant
from predict import run

# Each with its schedule and microbatches.
PIPELINES = (
    (Variant("single", 256, 512, blocks=4), "gpipe", 4),
    (Variant("single", 256, 512, blocks=4), "1f1b", 8),
    (Variant("single", 256, 512, blocks=4), "interleaved", 4),
    (Variant("single", 256, 512, blocks=4), "zero-bubble", 4),
    (Variant("single", 512, 256, blocks=5), "1f1b", 2),
    (Variant("single", 128, 768, remat=True, blocks=6), "1f1b", 4),
)


def take_turn(folder: Path, variant: Variant, schedule: str, count: int) -> tuple[float, float]:
    """Returns a prediction from fresh kernel times, and a real run."""
    module, cut = folder / "step.mlir", folder / "cut.mlir"
    lowered = jax.jit(variant.make_step()).lower(*variant.make_arguments())
    module.write_text(lowered.as_text(debug_info=True))
    flags = (
        f"--measure-op-cost=device=cpu ceilings=false refresh=true db={folder / 'steps.db'}",
        f"--fit-comm-cost=sweeps={folder / 'sweep.jsonl'}",
        f"--estimate-step=pipeline-stages=2 microbatches={count} schedule={schedule}"
        f" file={folder / 'step.json'}",
    )
    run("prof-opt", module, *flags, "-o", cut)
    real = run("mpirun", "-n", "2", "prof-run", cut, "--device=cpu", "--time", "--run-iters=12")
    predicted = json.loads((folder / "step.json").read_text())
    return predicted["step_time_us"], json.loads(real)["median_us"]


def print_pipelines(folder: Path, rounds: int) -> None:
    sweep = "prof-comm", "sweep", "--backend=mpi", "--collectives=send_recv", "--max-bytes=16M"
    run("mpirun", "-n", "2", *sweep, "-o", folder / "sweep.jsonl")
    turns: list[list[tuple[float, float]]] = [[] for _ in PIPELINES]
    for _, (own, pipeline) in itertools.product(range(rounds), zip(turns, PIPELINES, strict=True)):
        own.append(take_turn(folder, *pipeline))
    print_titles("Schedule", "Microbatches", "Blocks", "Width", "Real ms", "Noise", "Error")
    for own, (variant, schedule, count) in zip(turns, PIPELINES, strict=True):
        reals = [real for _, real in own]
        # The machine's speed drifts, so each prediction is set against the run that follows it.
        ratio = statistics.median(predicted / real for predicted, real in own)
        real = statistics.median(reals)
        print_cells(
            schedule + ", remat" * variant.remat,
            count,
            variant.blocks,
            variant.width,
            f"{real / 1e3:.1f}",
            f"{(max(reals) - min(reals)) / real:.0%}",
            f"{ratio - 1:+.1%}",
        )


def print_gpt2() -> None:
    plain = "prof-opt", SHARED_DATA / "models/gpt2_train.mlir", "-o", os.devnull
    commands = plain, (*plain, "--measure-op-cost=device=h100", "--estimate-step")
    turns = [[measure(*command).seconds for command in commands] for _ in range(25)]
    before, after = map(statistics.median, zip(*turns, strict=True))
    print(f"GPT-2 on h100: {after / before:.1f} times parsing and printing ({after:.2f} s)")


def print_speed(folder: Path) -> None:
    """16 stages of 256 GPUs."""
    module, costed = folder / "large.mlir", folder / "costed.mlir"
    model = Decoder(layers=128, width=16384, length=8192, vocabulary=131072, data=32, model=8)
    module.write_text(model.export())
    costs = "--measure-op-cost=device=h100", "--fit-comm-cost=cluster=dgx-h100"
    run("prof-opt", module, *costs, "-o", costed)
    print_gpt2()
    print_titles("Schedule", "Microbatches", "Seconds", "MB")
    cases = itertools.product(("1f1b", "interleaved", "zero-bubble"), (256, 2560))
    for schedule, count in [("none, only parsing and printing", 0), *cases]:
        flag = f"--estimate-step=pipeline-stages=16 microbatches={count} schedule={schedule}"
        runs = [measure("prof-opt", costed, *[flag] * bool(count), "-o", os.devnull) for _ in "123"]
        seconds = statistics.median(own.seconds for own in runs)
        print_cells(schedule, count, f"{seconds:.2f}", f"{runs[0].peak_bytes / 1e6:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("pipelines", "speed"))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if options.only in (None, "speed"):
            print_speed(Path(name))
        if options.only in (None, "pipelines"):
            print_pipelines(Path(name), options.rounds)


if __name__ == "__main__":
    main()
