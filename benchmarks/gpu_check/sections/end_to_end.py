"""Runs prof-opt and prof-run themselves on the shared models, as a user would."""

import time
from collections.abc import Callable
from pathlib import Path

from ..host import Host
from ..processes import Deadline
from ..programs import Json
from ..report import Section
from ..tools import Tools, find_tools
from ..workloads import MODELS

TARGET = 0.05
LEAST_ATTRIBUTED_SHARE = 0.98
STEP_AS_JSON = "--estimate-step=format=json file=-"


def _measure(tools: Tools, module: Path, options: str) -> Json:
    """Leaves the annotated module beside the input."""
    flags = f"--measure-op-cost={options}", "--export-op-costs=format=json"
    return tools.run("prof-opt", module, *flags, "-o", module.with_suffix(".measured"))


def _check_own_kernels(tools: Tools, section: Section, name: str) -> None:
    module = tools.unpack_module(f"{name}_train")
    options = f"db='{tools.host.scratch.folder / 'costs.db'}'"
    start = time.monotonic()
    cold = _measure(tools, module, options)
    between = time.monotonic()
    warm = _measure(tools, module, options)
    detail = f"{cold['total_us']:.1f} µs on {cold['device']}, {cold['unknown_ops']} unknown ops, "
    detail += f"in {between - start:.1f} s and again in {time.monotonic() - between:.1f} s"
    is_whole = cold["device"].startswith("cuda") and not cold["lower_bound"]
    section.require(f"{name}, measuring", is_whole and warm == cold, detail)

    step = tools.run("prof-opt", module.with_suffix(".measured"), STEP_AS_JSON)
    in_graph = _measure(tools, module, f"{options} execute=in-graph")
    whole = tools.run("prof-run", module, "--time")
    section.data[name] = {"isolated": cold, "in-graph": in_graph, "step": step, "whole": whole}
    error = step["step_time_us"] / whole["median_us"] - 1
    detail = f"predicted {step['step_time_us']:.1f} µs, run {whole['median_us']:.1f} µs"
    detail += f"; {in_graph['total_us']:.1f} µs in the graph"
    section.aim(name, abs(error) <= TARGET, f"{error:+.1%}: {detail}")


def _check_xla(tools: Tools, section: Section, name: str) -> None:
    start = time.monotonic()
    module = tools.unpack_module(f"{name}_train")
    costs = section.data[name] = _measure(tools, module, "device=xla")
    kernels_us = costs["profiled_us"]
    share, error = 1 - costs["unattributed_us"] / kernels_us, kernels_us / costs["wall_us"] - 1
    detail = f"{share:.1%} of kernel time on {costs['device']} is on ops"
    is_whole = costs["device"].startswith("xla-cuda") and not costs["lower_bound"]
    section.require(f"{name}, attribution", is_whole and share >= LEAST_ATTRIBUTED_SHARE, detail)
    detail = f"kernels {kernels_us:.1f} µs, step {costs['wall_us']:.1f} µs"
    detail += f", in {time.monotonic() - start:.0f} s"
    section.aim(name, abs(error) <= TARGET, f"{error:+.1%}: {detail}")


def _check_models(
    check: Callable[[Tools, Section, str], None], host: Host, section: Section, deadline: Deadline
) -> None:
    if tools := find_tools(host, section, deadline):
        for name in MODELS:
            if host.bundle.get_path(f"modules/{name}_train").exists():
                with section.attempt(name):
                    check(tools, section, name)


def run(host: Host, section: Section, deadline: Deadline) -> None:
    _check_models(_check_own_kernels, host, section, deadline)


def run_xla(host: Host, section: Section, deadline: Deadline) -> None:
    _check_models(_check_xla, host, section, deadline)
