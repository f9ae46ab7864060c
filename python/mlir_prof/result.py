import json
import os
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any

from .cluster import Cluster
from .files import Inputs, require_replaceable, resolve_inputs, save_text
from .programs import PathLike, format_pass, run_program
from .trace import Trace
from .views import Json, Page, make_table

_STEP_OPTIONS = frozenset(
    {
        "allow_mixed",
        "device_memory_gib",
        "framework",
        "gap_us",
        "launch_us",
        "microbatches",
        "overlap",
        "pipeline_cuts",
        "pipeline_stages",
        "rewrite_collectives",
        "schedule",
        "slow_links",
        "slow_ranks",
        "virtual_stages",
    }
)


def take_step_options(options: dict[str, object]) -> dict[str, object]:
    """Takes out those that are for `with_step`."""
    return {name: options.pop(name) for name in sorted(_STEP_OPTIONS & options.keys())}


class Graph(str):
    """DOT text, which a notebook draws."""

    __slots__ = ("_options", "_result")
    _options: dict[str, object]
    _result: "Result"

    def _repr_svg_(self) -> str:
        with tempfile.TemporaryDirectory() as folder:
            self._result.graph(path := Path(folder, "graph.svg"), **self._options)
            return path.read_text(encoding="utf-8")


class Result:
    """A module with its costs. Methods take the options of the passes that they run."""

    def __init__(self, module: str, **step_options: object) -> None:
        self.module = module
        """The annotated module's text."""
        self._step_options = step_options
        self._lacks_step = bool(step_options)
        """Whether the module is yet to get them. A loaded one's come from it."""
        # The files that it was made from, which no output may replace. Only `save` may replace
        # the one that it was loaded from.
        self._inputs: Inputs = frozenset()
        self._loaded_from: Inputs = frozenset()

    def _derive(self, module: str, inputs: Inputs, /, **options: object) -> "Result":
        result = Result(module, **self._step_options | options)
        result._inputs, result._loaded_from = self._inputs | inputs, self._loaded_from
        return result

    @staticmethod
    def load(path: PathLike) -> "Result":
        result = Result(run_program("prof-opt", path))
        result._loaded_from = resolve_inputs([path])
        if "prof.step =" in result.module:
            result._step_options = dict(result.costs["step_options"] or {})
        return result

    def save(self, path: PathLike) -> None:
        save_text(path, self._write_step(), self._inputs)

    def _run(self, *passes: str) -> str:
        return run_program("prof-opt", *passes, text=self.module)

    def _export(self, name: str, **options: object) -> str:
        """With the step simulated as `with_step` asked."""
        if isinstance(file := options.get("file"), str | os.PathLike):
            require_replaceable(file, self._inputs | self._loaded_from)
        return self._run(*self._list_step_passes(), format_pass(name, **options))

    def _list_step_passes(self) -> list[str]:
        estimate = format_pass("estimate-step", quiet=True, **self._step_options)
        return [estimate] * bool(self._step_options)

    def _write_step(self) -> str:
        """The module, with what `with_step` asked for."""
        return self._run(*self._list_step_passes()) if self._lacks_step else self.module

    def _read(self, name: str, **options: object) -> Json:
        answer: Json = json.loads(self._export(name, format="json", **options))
        return answer

    @cached_property
    def costs(self) -> Json:
        """All of `--export-op-costs`."""
        costs: Json = json.loads(self._run("--export-op-costs=format=json"))
        return costs

    @property
    def rows(self) -> list[Json]:
        """One for each op and call path, in program order."""
        return list(self.costs["ops"])

    @property
    def ops(self) -> Any:
        """The rows, as a DataFrame if pandas is installed."""
        return make_table(self.rows)

    def layers(self, depth: int | None = None, *, merge_repeats: bool = True) -> Any:
        """The ops' times by layer, slowest first. `depth` keeps only the outer names."""
        if depth is not None and depth < 1:
            raise ValueError(f"depth is {depth}, and must be at least 1")
        flag = format_pass(
            "export-layer-costs", format="json", depth=depth, merge_repeats=merge_repeats
        )
        return make_table(json.loads(self._run(flag))["layers"])

    @property
    def total_us(self) -> float:
        """The serial sum, which leaves out unknown ops; see `lower_bound`."""
        return float(self.costs["total_us"])

    @property
    def unknown_ops(self) -> int:
        return int(self.costs["unknown_ops"])

    @property
    def lower_bound(self) -> bool:
        return bool(self.costs["lower_bound"])

    @cached_property
    def step(self) -> Json:
        """All of `--estimate-step`'s report."""
        flag = format_pass("estimate-step", format="json", file="-", **self._step_options)
        step: Json = json.loads(self._run(flag))
        return step

    def describe_step(self) -> str:
        """The same, as text."""
        return self._run(
            format_pass("estimate-step", format="text", file="-", **self._step_options)
        )

    @property
    def step_time_us(self) -> float:
        return float(self.step["step_time_us"])

    @property
    def step_time_range_us(self) -> tuple[float, float]:
        """The likely range: the step with every op at the low end of its own, and at the high."""
        low, high = self.step["step_time_range_us"]
        return float(low), float(high)

    @property
    def mfu(self) -> float | None:
        """A fraction of the devices' peak; None if that, or some op's time, is not known."""
        mfu: float | None = self.step["mfu"]
        return mfu

    @property
    def exposed_communication_us(self) -> float:
        return float(self.step["exposed_communication_us"])

    @property
    def peak_memory_bytes(self) -> int:
        return int(self.step["peak_memory_bytes"])

    @property
    def fits(self) -> bool | None:
        """None if the step nearly fills a GPU, or if a size is not known."""
        fits: bool | None = self.step["fits"]
        return fits

    def with_step(self, **options: object) -> "Result":
        """The same costs, simulated with options such as `overlap="none"`."""
        return self._derive(self.module, frozenset(), **options)

    def with_cluster(self, cluster: Cluster | PathLike, **options: object) -> "Result":
        """The same, with times for the collectives."""
        fitted = Cluster.load(cluster)
        with fitted.as_file() as path:
            module = self._run(format_pass("fit-comm-cost", cluster=path, **options))
        files = resolve_inputs([] if isinstance(cluster, Cluster) else [cluster])
        return self._derive(module, fitted.logs | files)

    def with_trace(self, trace: Trace | PathLike, **options: object) -> "Result":
        """The same, with the times that a profiler recorded."""
        trace = trace if isinstance(trace, Trace) else Trace(trace)
        flag = format_pass("import-trace", files=trace.paths, **trace.options | options)
        return self._derive(self._run(flag), resolve_inputs(trace.paths))

    def step_breakdown(self, **options: object) -> Json:
        return self._read("export-step-breakdown", **options)

    def phase_breakdown(self, rules: PathLike = "default", **options: object) -> Json:
        return self._read("export-phase-breakdown", rules=rules, **options)

    def graph(self, path: PathLike | None = None, **options: object) -> Graph:
        """Also writes it as `.dot`, `.svg`, `.png` or `.pdf`, if given a path."""
        if path:
            self._export("export-workflow-graph", file=path, **options)
        graph = Graph(self._export("export-workflow-graph", **options))
        graph._result, graph._options = self, options
        return graph

    def timeline(self, path: PathLike, **options: object) -> None:
        """Writes a trace that Perfetto opens."""
        self._export("export-timeline", file=path, **options)

    def xla_profile(self, path: PathLike) -> None:
        """Writes the costs of `runtime="xla"` for XLA's scheduler, which needs a `.pbtxt`."""
        self._export("export-xla-profile", file=path)

    def report(self, path: PathLike | None = None) -> Page:
        page = Page(self._export("export-report"), self._inputs | self._loaded_from)
        if path:
            page.save(path)
        return page

    def __str__(self) -> str:
        return self._export("export-op-costs", top=10)

    def __repr__(self) -> str:
        total = f"{'at least ' * self.lower_bound}{self.total_us / 1e3:.3f} ms"
        return f"<Result: {len(self.rows)} ops, {total} on {self.costs['device'] or 'no device'}>"

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()
