import os
from collections.abc import Callable, Mapping
from pathlib import Path

from .cluster import Cluster
from .exporters import Request, export_request
from .files import resolve_inputs
from .programs import PathLike, as_argument, format_pass, run_program
from .result import Result


def measure(
    model: object,
    /,
    *example_args: object,
    runtime: str | None = None,
    device: str | Path = "auto",
    cluster: Cluster | PathLike | None = None,
    kwargs: Mapping[str, object] | None = None,
    train: bool = False,
    loss: Callable[..., object] | None = None,
    optimizer: object = None,
    **options: object,
) -> Result:
    """Times the ops of a model, as its `runtime` runs them.

    That is "xla" with `device="xla"`, else "pytorch" for a PyTorch model, and else "prof".

    `options` are those of `--measure-op-cost`, such as `fusion="none"` or `run_iters=4`. With a
    `cluster`, collectives get times too.
    """
    size = options.get("batch_size")
    request = Request(
        example_args,
        dict(kwargs or {}),
        device,
        train,
        loss,
        optimizer,
        batch_size=size if isinstance(size, int) else None,
    )
    exported = export_request(model, request, runtime, options)
    if exported.is_bound:
        options.pop("batch_size", None)
    elif exported.shapes:
        options.setdefault("arg_shapes", exported.shapes)
    flag = format_pass("measure-op-cost", device=device, **options)
    if isinstance(exported.module, Path):
        result = Result(run_program("prof-opt", as_argument(exported.module), flag))
    else:
        result = Result(run_program("prof-opt", flag, text=exported.module))
    if isinstance(model, str | os.PathLike) and os.path.isfile(model):  # noqa: PTH113 (it may be a module's text)
        result = result._derive(result.module, resolve_inputs([model]))
    return result if cluster is None else result.with_cluster(cluster)
