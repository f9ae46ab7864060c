"""Refuses the settings of PyTorch's that an export through torch-mlir would drop."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn
from unittest import mock

import torch

from ..errors import ExportError
from ..pytorch import internals
from .request import Request


def _refuse(what: str, advice: str = "") -> NoReturn:
    raise ExportError(
        f"torch-mlir's export would drop {what}, and the times would be another program's; use"
        f' runtime="pytorch"{advice}'
    )


@contextmanager
def watch_settings(request: Request) -> Iterator[None]:
    """For while the model's own code runs."""
    make, found = torch.autocast.__init__, set[str]()

    def make_autocast(*args: Any, **kwargs: Any) -> None:
        if inspect.signature(make).bind(*args, **kwargs).arguments.get("enabled", True):
            found.add("autocast")
        make(*args, **kwargs)

    if torch.is_autocast_enabled("cuda") or torch.is_autocast_enabled("cpu"):
        _refuse("autocast")
    with (
        mock.patch.object(torch.autocast, "__init__", make_autocast),
        internals.watch_checkpoints(lambda: found.add("checkpointing")),
    ):
        yield
    if dropped := sorted(found if request.trains else found - {"checkpointing"}):
        _refuse(" and ".join(dropped))


def refuse_tf32(graph: torch.fx.Graph, request: Request) -> None:
    """Convolutions use it by default, so they are refused only where a GPU is named."""
    if request.platform == "cpu" or request.is_for_xla or request.device == "xla":
        return
    for node in graph.nodes:
        name = getattr(node.target, "__name__", "").partition(".")[0]
        kind = "matmul" if name.endswith("mm") else "conv" if name == "convolution" else ""
        if (
            kind
            and (kind == "matmul" or request.platform)
            and node.meta["val"].dtype == torch.float32
            and internals.is_tf32_allowed(kind)
        ):
            owner = "cuda.matmul" if kind == "matmul" else "cudnn"
            _refuse("TF32", f", or set torch.backends.{owner}.allow_tf32 = False")
