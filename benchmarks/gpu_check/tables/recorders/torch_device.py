"""All that differs between PyTorch on a GPU and its trial on the CPU."""

import json
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import torch

from ...peers import PeerUnavailable
from ...programs import Json
from . import torch_trace
from .driver import describe_driver

# No slower than any GPU's clock, so that a gate lasts at least as long as it is asked to.
GATE_HZ = 2.5e9
# The profiler drops events at the edges of its window.
MARGIN_SECONDS = 0.005


def describe(device: str) -> Json:
    if device == "cpu":
        torch.set_num_threads(1)
        return {"device": "cpu", "software": f"torch {torch.__version__}"}
    if not torch.cuda.is_available():
        raise PeerUnavailable("PyTorch sees no GPU")
    # Fails after a sticky error.
    torch.cuda.synchronize()
    cudnn: Callable[[], int | None] = torch.backends.cudnn.version
    software = f"torch {torch.__version__}; cuDNN {cudnn()}; {describe_driver()}"
    return {"device": torch.cuda.get_device_name(), "software": software}


def get_wait(device: str) -> Callable[[], None]:
    wait: Callable[[], None] = torch.get_device_module(device).synchronize
    return wait


def hold(device: str, seconds: float) -> None:
    """Queues a gate, which delays what follows it, and divides the trace into samples."""
    if device == "cuda":
        sleep: Callable[[int], None] = torch.cuda._sleep
        sleep(round(seconds * GATE_HZ))
    else:
        with torch.profiler.record_function(torch_trace.GATE_KERNEL):
            pass


@cache
def _allocate_flush_buffer(device: str) -> torch.Tensor:
    size = torch.cuda.get_device_properties(device).L2_cache_size if device == "cuda" else 1024
    return torch.zeros(2 * size // 4, dtype=torch.int32, device=device)


def flush_cache(device: str) -> None:
    _allocate_flush_buffer(device).bitwise_not_()


@contextmanager
def profile(device: str) -> Iterator[list[list[Json]]]:
    """Afterwards, the list holds the device's work between each two gates."""
    kinds = torch.profiler.ProfilerActivity
    groups: list[list[Json]] = []
    with torch.profiler.profile(activities=[kinds.CUDA if device == "cuda" else kinds.CPU]) as run:
        time.sleep(MARGIN_SECONDS)
        yield groups
        hold(device, 1e-5)
        get_wait(device)()
        time.sleep(MARGIN_SECONDS)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace.json")
        run.export_chrome_trace(str(path))
        events = json.loads(path.read_text(errors="replace"), strict=False)["traceEvents"]
    groups += torch_trace.split_at_gates(torch_trace.list_work(events, device))


def read_sensors(device: str) -> Json:
    """Empty where there is no NVML."""
    if device == "cpu":
        return {}
    try:
        return {
            "clock_mhz": torch.cuda.clock_rate(),
            "power_w": torch.cuda.power_draw() / 1e3,
            "temperature_c": torch.cuda.temperature(),
        }
    # NVML's errors have no base class that can be named without its package.
    except Exception:
        return {}


def measure_memory(step: Callable[[], object], device: str) -> Json:
    """Empty on the CPU, whose allocator keeps no statistics."""
    if device == "cpu":
        return {}
    torch.cuda.reset_peak_memory_stats()
    step()
    torch.cuda.synchronize()
    return {
        "peak_bytes": torch.cuda.max_memory_allocated(),
        "resident_bytes": torch.cuda.memory_allocated(),
        "reserved_bytes": torch.cuda.max_memory_reserved(),
    }
