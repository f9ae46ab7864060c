"""Orders parallel plans by their predicted steps."""

import html
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from . import explaining
from .cluster import Cluster
from .comparing import compare
from .errors import ProfError
from .measuring import measure
from .plans import Plan
from .programs import PathLike
from .result import Result
from .views import Page


@dataclass(frozen=True)
class RankedPlan:
    plan: Plan
    step_time_us: float
    exposed_communication_us: float
    peak_memory_bytes: int
    """On each device."""
    fits: bool | None
    """None if the device's memory is not known."""
    lower_bound: bool
    """Whether the time leaves out unknown ops or trips."""
    result: Result = field(repr=False)
    reasons: list[str] = field(default_factory=list)
    """Why it is slow or too large, as sentences."""


def _describe_fit(plan: RankedPlan) -> str:
    if plan.fits is None and plan.result.step["device_memory_bytes"]:
        return "may not fit"
    return "does not fit" * (plan.fits is False)


class Ranking(list[RankedPlan]):
    """Fastest first, but any whose time is only a lower bound last."""

    def __init__(self) -> None:
        super().__init__()
        self.failures: list[tuple[Plan, ProfError]] = []
        self._given: list[Plan] = []

    def _name(self, plan: Plan) -> str:
        """Plans that would read the same get their places in the list that was given."""
        places = [place for place, each in enumerate(self._given) if str(each) == str(plan)]
        own = [place for place in places if self._given[place] is plan]
        return f"{plan} (plans[{own[0]}])" if own and len(places) > 1 else str(plan)

    @property
    def best(self) -> RankedPlan | None:
        """The fastest whose time is whole, and that is not too large."""
        return next(
            (each for each in self if each.fits is not False and not each.lower_bound), None
        )

    def report(self, path: PathLike | None = None) -> Page:
        """The plans side by side."""
        return compare([(self._name(each.plan), each.result) for each in self], path)

    def __str__(self) -> str:
        rows = [("plan", "step ms", "exposed communication ms", "memory GiB", "")]
        for each in self:
            step = f"{'at least ' * each.lower_bound}{each.step_time_us / 1e3:.2f}"
            figures = (
                f"{each.exposed_communication_us / 1e3:.2f}",
                f"{each.peak_memory_bytes / 2**30:.2f}",
            )
            rows.append((self._name(each.plan), step, *figures, _describe_fit(each)))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
            for row in rows
        ]
        lines += [f"{self._name(each.plan)}: {reason}" for each in self for reason in each.reasons]
        lines += [f"{self._name(plan)} failed: {error}" for plan, error in self.failures]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


def _explain(ranking: Ranking, args: tuple[object, ...]) -> None:
    flops = [
        explaining.count_matmul_flops(each.result) * math.prod(each.plan.mesh.values())
        for each in ranking
    ]
    for each, own in zip(ranking, flops, strict=True):
        is_slow = each.step_time_us > explaining.NOTABLE_RATIO * ranking[0].step_time_us
        reasons = [
            explaining.explain_batch(each.result, each.plan, args, is_slow or each.fits is False),
            explaining.explain_repeats(own, min(flops)),
            explaining.explain_communication(each.result),
            explaining.explain_memory(each.result),
        ]
        each.reasons.extend(filter(None, reasons))


def rank(
    function: object,
    /,
    *example_args: object,
    plans: Iterable[Plan],
    cluster: Cluster | PathLike,
    runtime: str | None = None,
    device: str = "auto",
    overlap: str = "auto",
    combine: bool | int = True,
    device_memory_gib: float | None = None,
    ranks_per_host: int | None = None,
    **options: Any,
) -> Ranking:
    """Partitions, costs and simulates a JAX function under each plan.

    `options` are those of `measure`. A plan that fails goes into `failures`, unless all do.
    """
    fitted = Cluster.load(cluster)
    options |= {"overlap": overlap, "device_memory_gib": device_memory_gib}
    options |= {"runtime": runtime, "device": device, "combine": combine}
    options |= {"cluster": fitted, "ranks_per_host": ranks_per_host}
    ranking = Ranking()
    for plan in plans:
        ranking._given.append(plan)
        try:
            result = measure(function, *example_args, plan=plan, **options)
            fits = result.step["fits"]
        except ProfError as error:
            ranking.failures.append((plan, error))
            continue
        peak = result.peak_memory_bytes
        times = result.step_time_us, result.exposed_communication_us
        ranking.append(RankedPlan(plan, *times, peak, fits, result.step["lower_bound"], result))
    if ranking.failures and not ranking:
        raise ranking.failures[0][1]
    ranking.sort(key=lambda each: (each.lower_bound, each.step_time_us))
    _explain(ranking, example_args)
    return ranking
