"""Records tables of what PyTorch and JAX do on a GPU. `method.md` explains their columns.

Only `recorders` and `models` import the frameworks, in processes that `supervisor` starts.
"""

from collections.abc import Callable
from dataclasses import dataclass

from .case import Case
from .op_cases import list_host_cases, list_op_cases, list_rate_cases
from .step_cases import list_jax_steps, list_torch_steps


@dataclass(frozen=True)
class Table:
    title: str
    stem: str
    recorder: str
    """A module with `describe` and `record`; see `__main__`."""
    list_cases: Callable[[bool], list[Case]]
    """Takes whether they are for the CPU."""
    columns: str
    """Those after the case's own."""
    weight: float
    """The tables share the time limit in proportion to this."""
    case_seconds: float
    """A case that takes longer is taken to hang."""
    isolated: bool = False
    """Whether each case needs a new process."""


_STEP_COLUMNS = "parameters step_ms spread host_ms kernel_ms launches peak_bytes"

# Steps are isolated because a profiler slows later launches, and libraries keep their workspaces.
TABLES = {
    "host-table": Table(
        "The host's cost for each op",
        "host_costs",
        f"{__name__}.recorders.host_costs",
        list_host_cases,
        "host_us spread",
        weight=35,
        case_seconds=20,
    ),
    "op-table": Table(
        "Kernel times of ops",
        "ops",
        f"{__name__}.recorders.kernel_times",
        list_op_cases,
        "flops cold_us warm_us warm_span_us spread launches kernel",
        weight=170,
        case_seconds=30,
    ),
    "torch-step-table": Table(
        "Eager PyTorch steps",
        "torch_steps",
        f"{__name__}.recorders.torch_steps",
        list_torch_steps,
        f"{_STEP_COLUMNS} resident_bytes reserved_bytes",
        weight=130,
        case_seconds=60,
        isolated=True,
    ),
    "jax-step-table": Table(
        "Jitted JAX steps",
        "jax_steps",
        f"{__name__}.recorders.jax_steps",
        list_jax_steps,
        f"{_STEP_COLUMNS} planned_bytes compile_s",
        weight=200,
        case_seconds=150,
        isolated=True,
    ),
    # Last, since it heats the GPU.
    "rate-table": Table(
        "Sustained matmul rates",
        "matmul_rates",
        f"{__name__}.recorders.matmul_rates",
        list_rate_cases,
        "elapsed_s tflops clock_mhz power_w temperature_c",
        weight=45,
        case_seconds=45,
    ),
}
