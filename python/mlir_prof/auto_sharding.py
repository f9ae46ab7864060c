"""Chooses how to shard a model. See docs/auto-shard.md."""

import html
import json
import os
import re
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .cluster import Cluster
from .errors import ProfError
from .exporters import Request, export_request
from .measuring import measure
from .partitioning import partition_request
from .plans import Plan
from .programs import PathLike, as_argument, format_pass, run_program
from .result import Result
from .views import Json

if TYPE_CHECKING:
    from .xla.searched import Signature

# XLA orders ops in its own way, so its peak may be a tenth or so above the search's.
TIGHT_SHARE, MOST_SEARCHES = 0.85, 3
# XLA partitions this many in a few seconds.
MOST_CHECKED_OPS = 12_000


@dataclass(frozen=True)
class ShardedModel:
    """The plan that `auto_shard` chose."""

    sharded_module: str = field(repr=False)
    """StableHLO with `sdy` annotations, which jaxlib compiles and `partition` takes."""
    report: Json = field(repr=False)
    """All of `--auto-shard`'s. Its steps are from prof's own partitioning."""
    _measure: Callable[[str], Result] = field(repr=False)
    _signature: "Signature | None" = field(repr=False)

    @property
    def mesh(self) -> dict[str, int]:
        return dict(self.report["mesh"])

    @cached_property
    def result(self) -> Result:
        """The step after XLA's own partitioner, which takes longer than the search."""
        return self._measure(self.sharded_module)

    def _get_signature(self) -> "Signature":
        if not self._signature:
            raise ProfError("the model was a module, so its shardings are in `sharded_module`")
        return self._signature

    @property
    def in_shardings(self) -> Any:
        """A `PartitionSpec` for each leaf of the arguments."""
        return self._get_signature().make_specs(self.report)[0]

    @property
    def out_shardings(self) -> Any:
        return self._get_signature().make_specs(self.report)[1]

    @cached_property
    def function(self) -> Callable[..., Any]:
        """The function with the plan's constraints inside it, to give to `jax.jit`."""
        return self._get_signature().make_function(self.sharded_module)

    @property
    def plan(self) -> Plan:
        """The shardings of the arguments and results, for `measure` and `rank`."""
        donated = self._get_signature().donate_argnums
        return Plan(self.mesh, self.in_shardings, self.out_shardings, donated, "auto_shard")

    def __str__(self) -> str:
        return str(self.report["explanation"]).rstrip()

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


def _make_sure(search: Callable[[float], ShardedModel], best: ShardedModel) -> ShardedModel:
    """A plan that is close to the limit is tried with XLA's partitioner, if that is quick."""
    room = best.report["available_memory_bytes"]
    if not room or best.report["peak_memory_bytes"] < TIGHT_SHARE * room:
        return best
    if len(re.findall(r"= \"?stablehlo\.", best.sharded_module)) > MOST_CHECKED_OPS:
        return best
    for attempt in range(MOST_SEARCHES + 1):
        if (fits := best.result.fits) is not False:
            verdict = "yes" if fits else "unknown: it nearly fills the device"
            text = re.sub(
                r"(?m)^Fits: .*", f"Fits:   {verdict}, after XLA's partitioner", str(best)
            )
            best.report.update(fits=fits, explanation=text + "\n")
            return best
        peak = best.result.peak_memory_bytes
        if attempt < MOST_SEARCHES:
            with suppress(ProfError):
                best = search(0.99 * best.report["peak_memory_bytes"] * room / peak / 2**30)
                continue
        break
    raise ProfError(
        f"no plan fits after XLA's partitioner: the last one tried needs {peak / 2**30:.2f} GiB"
        f" on each device, which is {(peak - room) / 2**30:.2f} GiB too much. It would take more"
        " devices, a smaller batch, or recomputing"
    )


def auto_shard(
    model: object,
    /,
    *example_args: object,
    mesh: Mapping[str, int] | None = None,
    devices: int | None = None,
    device: str | Path = "auto",
    cluster: Cluster | PathLike,
    donate_argnums: int | tuple[int, ...] = (),
    runtime: str | None = None,
    device_memory_gib: float | None = None,
    ranks_per_host: int | None = None,
    db: PathLike | None = None,
    trip_count: int | None = None,
) -> ShardedModel:
    """Finds the fastest sharding of a JAX function, or of a StableHLO module, that fits.

    Give a `mesh`, or a number of `devices` to try the meshes of. `runtime` is that of `result`.
    """
    request = Request(example_args, {}, device)
    fitted = Cluster.load(cluster)
    signature = None
    if isinstance(model, str | bytes | os.PathLike) or not callable(model):
        module = export_request(model, request, "prof", {}).module
    else:
        from .xla.searched import lower_for_search

        donated = (donate_argnums,) if isinstance(donate_argnums, int) else tuple(donate_argnums)
        module, signature = lower_for_search(model, request, mesh, donated)

    costs = {"device": device, "ranks_per_host": ranks_per_host, "db": db, "trip_count": trip_count}

    def search(memory_gib: float | None) -> ShardedModel:
        with tempfile.TemporaryDirectory() as folder, fitted.as_file() as path:
            flag = format_pass(
                "auto-shard",
                mesh=",".join(f"{name}:{size}" for name, size in mesh.items()) if mesh else None,
                devices=devices,
                cluster=path,
                device_memory_gib=memory_gib,
                file=(report := Path(folder, "report.json")),
                **costs,
            )
            if isinstance(module, Path):
                sharded = run_program("prof-opt", as_argument(module), flag)
            else:
                sharded = run_program("prof-opt", flag, text=module)
            found = json.loads(report.read_text(encoding="utf-8"))
        return ShardedModel(sharded, found, measure_sharded, signature)

    def measure_sharded(text: str) -> Result:
        if runtime != "xla":
            text = partition_request(text, Request((), {}, device), combine=True)
        options: dict[str, Any] = costs | {"runtime": runtime, "cluster": fitted}
        result = measure(text, **options)
        return (
            result.with_step(device_memory_gib=device_memory_gib) if device_memory_gib else result
        )

    return _make_sure(search, search(device_memory_gib))
