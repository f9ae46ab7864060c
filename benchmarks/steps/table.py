"""Predicts each row of a table of steps."""

import gzip
import hashlib
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import mlir_prof

from . import predicting
from .fitting import Constant
from .machines import find_device
from .notes import UnknownRun
from .run import Run


@dataclass(frozen=True)
class Prediction:
    run: Run
    step_ms: float
    low_ms: float
    high_ms: float
    peak_gib: float
    nudged_ms: float
    """For fitting; 0 if that was not asked for."""


def _cost(run: Run, kept: Path | None) -> mlir_prof.Result:
    if not kept:
        return predicting.cost_microbatch(run)
    path = kept / f"{hashlib.sha256(repr(run).encode()).hexdigest()[:16]}.mlir.gz"
    if path.exists():
        module = gzip.decompress(path.read_bytes()).decode()
        return predicting.cost_again(run, module, find_device(run))
    result = predicting.cost_microbatch(run)
    path.write_bytes(gzip.compress(result.module.encode(), 1))
    return result


def _predict(run: Run, kept: Path | None, nudges: bool) -> Prediction:
    microbatch = _cost(run, kept)
    step, nudged_us = predicting.predict(run, microbatch).step, 0.0
    if step["lower_bound"]:
        raise UnknownRun("some of its ops have no cost")
    if nudges:
        with tempfile.TemporaryDirectory() as folder:
            Constant.find(run).write_nudged(device := Path(folder, "device.json"))
            other = predicting.cost_again(run, microbatch.module, device)
            nudged_us = predicting.predict(run, other).step_time_us
    step_ms, low_ms, high_ms = (
        x / 1e3 for x in (step["step_time_us"], *step["step_time_range_us"])
    )
    return Prediction(
        run, step_ms, low_ms, high_ms, step["peak_memory_bytes"] / 2**30, nudged_us / 1e3
    )


def predict_rows(
    rows: Sequence[Mapping[str, str]], kept: Path | None = None, nudges: bool = False
) -> list[Prediction | None]:
    """None for a row that cannot be predicted, with a note that says why."""

    def predict(number: int) -> Prediction | None:
        try:
            return _predict(Run.read(rows[number]), kept, nudges)
        except (UnknownRun, mlir_prof.ProfError) as error:
            print(f"note: row {number + 1} has no prediction: {error}", file=sys.stderr)
            return None

    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 8)) as pool:
        return list(pool.map(predict, range(len(rows))))
