#!/usr/bin/env python3
"""Scores prof's predictions against published GPU timings, through its public programs alone.

With no command, it fits each GPU without a fifth of the weight shapes, predicts those, does so for
each fifth in turn, and prints the errors. `predict` adds a column `predicted` to a table, from the
built-in devices; for whole steps it runs `steps/`. Needs the build, in `PROF_BIN` or `build/bin`.
"""

import argparse
import json
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from common import BIN, ROOT, SHARED_DATA, print_cells, read_table, write_table
from kernel_tables import TABLES, Case, Row, get_gpu
from stablehlo_text import Function

DEVICES = ROOT / "share/prof/devices"
FOLDS = 5
CASES_PER_MODULE = 1000
LONE_MATMULS = 40


@dataclass
class Prediction:
    time_us: float = 0
    low_us: float = 0
    high_us: float = 0
    # The peer: each kernel's roofline, at shares of the peaks that are usual.
    roofline_us: float = 0


def run(program: str, *arguments: str | Path, text: str = "") -> str:
    done = subprocess.run(
        [BIN / program, *arguments], input=text, capture_output=True, text=True, check=False
    )
    if done.returncode:
        sys.exit(f"{program} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def predict_module(device: str, cases: Sequence[Case], options: str) -> list[Prediction | None]:
    function = Function()
    for number, case in enumerate(cases):
        function.scope = str(number)
        case.write(function)
    # The user's own measurements would come first, so the database is an empty one.
    with tempfile.NamedTemporaryFile() as database:
        flag = f"--measure-op-cost=device='{device}' db='{database.name}' {options}"
        costs = run("prof-opt", flag, "--export-op-costs=format=json", text=str(function))
    found: list[Prediction | None] = [Prediction(*[case.timer_us] * 4) for case in cases]
    # How far below and above its time each kind of op in a case may be.
    margins: dict[int, dict[str, list[float]]] = defaultdict(lambda: defaultdict(lambda: [0, 0]))
    for op in json.loads(costs)["ops"]:
        number, time_us = int(op["scope"]), op["run_time_us"]
        if time_us is None:
            found[number] = None
        elif (own := found[number]) and time_us:
            own.time_us += time_us
            own.roofline_us += 1.2 + time_us * (op["roofline_share"] or 0) / 0.8
            margins[number][op["op"]][0] += time_us - op["low_us"]
            margins[number][op["op"]][1] += op["high_us"] - time_us
    # Kernels of one kind err together, and those of different kinds apart.
    for number, kinds in margins.items():
        if own := found[number]:
            below, above = zip(*kinds.values(), strict=True)
            own.low_us = own.time_us - math.hypot(*below)
            own.high_us = own.time_us + math.hypot(*above)
    return found


def predict(device: str, cases: Sequence[Case]) -> list[Prediction | None]:
    """A harness runs one kernel again and again, which leaves in the cache what fits."""
    found: list[Prediction | None] = [None] * len(cases)
    for kernels in {case.kernels for case in cases}:
        numbers = [number for number, case in enumerate(cases) if case.kernels == kernels]
        for start in range(0, len(numbers), CASES_PER_MODULE):
            part = numbers[start : start + CASES_PER_MODULE]
            options = "cache=warm" + (f" kernels={kernels}" if kernels else "")
            answers = predict_module(device, [cases[number] for number in part], options)
            for number, answer in zip(part, answers, strict=True):
                found[number] = answer
    return found


def predict_steps(path: Path, output: Path) -> None:
    """In a Python that has the frameworks."""
    own = ROOT / "build/venv/bin/python"
    python = os.environ.get("PROF_PYTHON") or (own if own.exists() else sys.executable)
    folders = os.pathsep.join(str(ROOT / each) for each in ("benchmarks", "python"))
    environment = os.environ | {"PYTHONPATH": folders, "PROF_BIN": str(BIN)}
    command = [
        str(each) for each in (python, "-m", "steps", path.absolute(), "-o", output.absolute())
    ]
    sys.exit(
        subprocess.run(command, env=environment, cwd=ROOT / "benchmarks", check=False).returncode
    )


def predict_table(path: Path, output: Path) -> None:
    columns, rows = read_table(path)
    added = ["predicted"]
    table = next((each for each in TABLES.values() if each.mark in columns), None)
    if "global_batch" in columns:
        predict_steps(path, output)
    elif table is None:
        sys.exit(f"{path} has the columns of none of: {', '.join(TABLES)}, steps")
    by_gpu: dict[str, list[tuple[Row, Case]]] = defaultdict(list)
    for row in rows:
        row.update(dict.fromkeys(added, ""))
        if table and (case := next(table.read(row), None)):
            by_gpu[get_gpu(row)].append((row, case))
    for gpu, own in by_gpu.items():
        if gpu not in {file.stem for file in DEVICES.iterdir()}:
            print(f"note: '{gpu}' is no built-in device, so its cells stay empty", file=sys.stderr)
            continue
        for (row, case), found in zip(own, predict(gpu, [case for _, case in own]), strict=True):
            row["predicted"] = f"{found.time_us / case.unit:.6g}" if found else ""
    write_table(output, [*(name for name in columns if name not in added), *added], rows)


def assign_folds(name: str, rows: Sequence[Row]) -> list[int]:
    groups = [tuple(row[column] for column in TABLES[name].group) for row in rows]
    distinct = sorted(set(groups))
    random.Random(0).shuffle(distinct)
    folds = {group: position % FOLDS for position, group in enumerate(distinct)}
    return [folds[group] for group in groups]


Scores = dict[str, list[tuple[float, Prediction]]]


def score_fold(gpu: str, tables: dict[str, tuple[list[str], list[Row]]], fold: int) -> Scores:
    """Each table's times in the fold, with what a description fitted without them predicts."""
    scores: Scores = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        figures = json.loads((DEVICES / f"{gpu}.json").read_text()) | {"models": {}}
        (folder / "figures.json").write_text(json.dumps(figures))
        unseen: dict[str, list[Row]] = {}
        for name, (columns, rows) in tables.items():
            placed = list(zip(rows, assign_folds(name, rows), strict=True))
            write_table(folder / f"{name}.csv", columns, (row for row, at in placed if at != fold))
            unseen[name] = [row for row, at in placed if at == fold]
        device = str(folder / "device.json")
        files = (folder / f"{name}.csv" for name in tables)
        # The only rows of an A100 with 40 GB are of the PCIe card.
        card = "a100-pcie-40gb" if gpu == "a100-40gb" else gpu
        base = folder / "figures.json"
        run("prof-db", "calibrate", *files, "--base", base, "--gpu", card, "-o", device)

        for name, rows in unseen.items():
            pairs = [(row, case) for row in rows for case in TABLES[name].read(row)]
            found = {TABLES[name].title: (pairs, predict(device, [case for _, case in pairs]))}
            if name == "gemm":
                lone = random.Random(fold).sample(pairs, min(LONE_MATMULS, len(pairs)))
                answers = [predict_module(device, [case], "")[0] for _, case in lone]
                found["A lone matmul, with default options"] = lone, answers
            for title, (own, answers) in found.items():
                if not all(answers):
                    sys.exit(f"{answers.count(None)} times in {name}.csv have no prediction")
                times = (float(row[case.column]) * case.unit for row, case in own)
                scores[title] = list(zip(times, filter(None, answers), strict=True))
    return scores


def print_scores(folder: Path, names: Sequence[str], gpus: Sequence[str]) -> None:
    tables = {name: read_table(folder / f"{name}.csv") for name in names}
    print("| GPU | Kernels | Times | Mean error | In the likely range | A roofline's error |")
    print("|---|---|---|---|---|---|")
    for gpu in gpus:
        own = {
            name: (columns, kept)
            for name, (columns, rows) in tables.items()
            if (kept := [row for row in rows if get_gpu(row) == gpu])
        }
        if not own:
            continue
        with ThreadPoolExecutor(2) as pool:
            folds = list(pool.map(score_fold, [gpu] * FOLDS, [own] * FOLDS, range(FOLDS)))
        for title in folds[0]:
            pairs = [pair for fold in folds for pair in fold[title]]
            held = statistics.mean(each.low_us <= real <= each.high_us for real, each in pairs)
            print_cells(
                gpu,
                title,
                f"{len(pairs):,}",
                f"{statistics.mean(abs(each.time_us / real - 1) for real, each in pairs):.1%}",
                f"{held:.0%}",
                f"{statistics.mean(abs(each.roofline_us / real - 1) for real, each in pairs):.0%}",
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path, default=SHARED_DATA / "published")
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument(
        "--gpus", nargs="+", default=sorted(path.stem for path in DEVICES.iterdir())
    )
    command = parser.add_subparsers(dest="command").add_parser("predict")
    command.add_argument("table", type=Path)
    command.add_argument("-o", "--output", type=Path, required=True)
    options = parser.parse_args()
    if options.command:
        predict_table(options.table, options.output)
    elif not options.tables.is_dir():
        print(f"Skipped: the scorecard needs {options.tables}.")
    else:
        print_scores(options.tables, options.only, options.gpus)


if __name__ == "__main__":
    main()
