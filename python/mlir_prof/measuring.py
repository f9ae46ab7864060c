import os
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path

from .cluster import Cluster
from .exporters import Request, export_request
from .exporters.request import Exported
from .files import resolve_inputs
from .partitioning import partition_request
from .plans import Plan
from .programs import PathLike, as_argument, format_pass, run_program
from .result import Result, take_step_options
from .xla.runtime import schedule


def _make_module(
    model: object,
    request: Request,
    runtime: str | None,
    options: dict[str, object],
    ranks_per_host: int | None,
    cluster: Cluster | None,
) -> str | Path:
    """It takes out of `options` those that it has applied."""
    combine = options.pop("combine", True)
    if runtime == "xla" and request.device != "xla":
        per_host = ranks_per_host or (cluster.ranks_per_host if cluster else 8)
        exported = Exported(schedule(model, request, options, per_host), is_bound=True)
    elif request.plan and runtime in (None, "prof", "xla"):
        assert isinstance(combine, int)
        exported = Exported(partition_request(model, request, combine), is_bound=True)
    else:
        exported = export_request(model, request, runtime, options)
    if exported.is_bound:
        options.pop("batch_size", None)
    shapes = [f"{n}:{'x'.join(map(str, each))}" for n, each in enumerate(exported.shapes) if each]
    if shapes:
        options.setdefault("arg_shapes", shapes)
    return exported.module


def measure(
    model: object,
    /,
    *example_args: object,
    runtime: str | None = None,
    plan: Plan | None = None,
    device: str | Path = "auto",
    cluster: Cluster | PathLike | None = None,
    ranks_per_host: int | None = None,
    kwargs: Mapping[str, object] | None = None,
    train: bool = False,
    loss: Callable[..., object] | None = None,
    optimizer: object = None,
    **options: object,
) -> Result:
    """Times the ops of a model, as its `runtime` runs them.

    That is "xla" with `device="xla"`, else "pytorch" for a PyTorch model, and else "prof".
    `runtime="xla"` with any other device has XLA compile the model for that device. A `plan`
    spreads a JAX function over several.

    `options` are those of `--measure-op-cost`, such as `fusion="none"` or `run_iters=4`, or of
    `with_step`. With a `cluster`, collectives get times too.
    """
    step_options = take_step_options(options)
    size = options.get("batch_size")
    request = Request(
        example_args,
        dict(kwargs or {}),
        device,
        train,
        loss,
        optimizer,
        batch_size=size if isinstance(size, int) else None,
        plan=plan,
    )
    fitted = None if cluster is None else Cluster.load(cluster)
    module = _make_module(model, request, runtime, options, ranks_per_host, fitted)
    passes = [format_pass("measure-op-cost", device=device, **options)]
    with fitted.as_file() if fitted else nullcontext() as path:
        if path:
            passes.append(format_pass("fit-comm-cost", cluster=path, ranks_per_host=ranks_per_host))
        if isinstance(module, Path):
            text = run_program("prof-opt", as_argument(module), *passes)
        else:
            text = run_program("prof-opt", *passes, text=module)
    # Either may be a name, and the model a module's text.
    files = [each for each in (model, cluster) if isinstance(each, str | os.PathLike)]
    inputs = resolve_inputs(list(filter(os.path.isfile, files)))
    return Result(text)._derive(
        text, inputs | (fitted.logs if fitted else frozenset()), **step_options
    )
