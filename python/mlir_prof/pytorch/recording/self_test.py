"""Decides whether this PyTorch can be recorded. A version that is newer than prof must show it."""

import os
import pickle
import tempfile
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch

from ..job import Job
from ..stand_in import StandIn

OLDEST, NEWEST = (2, 11), (2, 15)
# What a step of `_set_up` must have, worked out by hand.
_EXPECTED = {"aten.addmm": 2, "aten.mm": 3, "c10d.allreduce_": 1, "wait": 1}


def _set_up() -> Callable[[], None]:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 4))
    optimizer = torch.optim.SGD(model.to(device).parameters())

    def step() -> None:
        model(torch.randn(2, 8, device=device)).sum().backward()
        count = torch.tensor([3], device=device)
        torch.distributed.all_reduce(count, async_op=True).wait()
        if count.item() != 6:
            raise AssertionError("a known value was lost")
        optimizer.step()
        optimizer.zero_grad()

    return step


def _run(job: Job, stand_in: StandIn | None, folder: Path) -> str:
    """Returns what went wrong, if anything did."""
    if not (process := os.fork()):
        try:
            from .rank import record_rank

            own = replace(
                job, world_size=2, command=[], setup=pickle.dumps(_set_up), joins_group=True
            )
            record_rank(replace(own, preloads=[], op_costs=b""), 0, stand_in, folder)
        except BaseException:
            (folder / "error").write_text(traceback.format_exc(limit=-2))
            os._exit(1)
    os.waitpid(process, 0)
    if not (folder / "step-0").exists():
        return (folder / "error").read_text() if (folder / "error").exists() else "it crashed"
    events = pickle.loads((folder / "step-0").read_bytes()).step.events
    counts = Counter(event.name for event in events)
    if wrong := [name for name, count in _EXPECTED.items() if counts[name] != count]:
        return f"a step has {counts[wrong[0]]} of {wrong[0]}, and not {_EXPECTED[wrong[0]]}"
    if not any(event.site.scope == "backward/2" for event in events):
        return "the backward pass has no modules"
    return "" if any(event.frees for event in events) else "no storage is freed"


def find_obstacle(job: Job, stand_in: StandIn | None, folder: Path) -> str:
    """Empty if there is none."""
    name = f"PyTorch {torch.__version__}"
    version = tuple(map(int, torch.__version__.split(".")[:2]))
    supported = " to ".join(".".join(map(str, each)) for each in (OLDEST, NEWEST))
    if version < OLDEST:
        return f"{name} is too old to be recorded; prof supports {supported}"
    if job.gpu and not torch.version.cuda:
        return (
            f"{name} was built without CUDA, so it cannot say what it would run on a GPU. Install"
            " its CUDA build, which is PyPI's and needs no GPU"
        )
    if version > NEWEST and (fault := _run(job, stand_in, Path(tempfile.mkdtemp(dir=folder)))):
        return f"{name} fails prof's self-test, so it cannot be recorded; {supported} can.\n{fault}"
    return ""
