"""Times the library calls with PyTorch's profiler."""

import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import torch

from ..programs import Json
from ..tables.recorders.torch_trace import get_span_us, list_work, split_at_gates
from ..workloads import DIRECTIONS, LIBRARY_CALLS, STORAGE, Conv, Gemm
from . import PeerUnavailable

SAMPLES = 11
# About a millisecond, in which the host queues all of a call's kernels.
GATE_CYCLES = 2_000_000
# Keeps the GPU under its power cap.
PAUSE_SECONDS = 0.003


def _make_up(shape: Sequence[int], dtype: str, device: str) -> torch.Tensor:
    """Data changes the power that a kernel draws, so this is what prof generates."""
    if dtype == "int8":
        return torch.ones(shape, dtype=torch.int8, device=device)
    return torch.randn(shape, device=device).to(getattr(torch, STORAGE[dtype]))


def _prepare_gemm(call: Gemm, device: str) -> Callable[[], object]:
    lhs, rhs = (_make_up(shape, call.type, device) for shape in call.shapes)
    lhs = lhs.mT if call.layout.startswith("km") else lhs
    rhs = rhs.mT if call.layout.endswith("nk") else rhs
    if call.type == "fp8":
        one = torch.ones((), device=device)
        return partial(torch._scaled_mm, lhs, rhs, one, one, out_dtype=torch.bfloat16)
    return partial(torch._int_mm if call.type == "int8" else torch.matmul, lhs, rhs)


def _prepare_conv(call: Conv, device: str) -> Callable[[], object]:
    # These views are what PyTorch calls channels_last.
    source, weights, destination = (
        _make_up(shape, call.type, device).permute(0, 3, 1, 2) for shape in call.shapes
    )
    window = [call.stride] * 2, [call.window // 2] * 2, [1, 1], False, [0, 0], call.groups
    if call.direction == "forward":
        return partial(torch.ops.aten.convolution, source, weights, None, *window)
    wanted = [*(call.direction == direction for direction in DIRECTIONS[1:]), False]
    tensors = destination, source, weights
    return partial(torch.ops.aten.convolution_backward, *tensors, None, *window, wanted)


def prepare(call: Gemm | Conv, device: str) -> Callable[[], object]:
    precision = "tf32" if call.type == "tf32" else "ieee"
    torch.backends.cuda.matmul.fp32_precision = precision
    torch.backends.cudnn.conv.fp32_precision = precision  # type: ignore[attr-defined, unused-ignore]
    torch.backends.cudnn.benchmark = True
    return _prepare_gemm(call, device) if isinstance(call, Gemm) else _prepare_conv(call, device)


def summarize(events: Sequence[Json]) -> Json:
    """A sample is whatever the GPU did between two gates."""
    work = list_work(events, "cuda")
    groups = split_at_gates(work)
    named = [(tuple(event["name"] for event in group), group) for group in groups if group]
    if not named:
        raise RuntimeError(f"none of the profiler's {len(work)} GPU events lie between two gates")
    # The profiler may drop events at the edges of its window.
    usual = statistics.mode(names for names, _ in named)
    samples = [group for names, group in named if names == usual]
    spans = [get_span_us(group) for group in samples]
    busy = statistics.median(sum(event["dur"] for event in group) for group in samples)
    return {"us": statistics.median(spans), "busy_us": busy, "spans": spans, "kernels": usual}


def _profile(call: Callable[[], object]) -> Json:
    # The first call chooses the algorithm. Each leaves its data in the cache for the next.
    for _ in range(2):
        call()
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        for sample in range(SAMPLES + 1):
            torch.cuda._sleep(GATE_CYCLES)
            if sample < SAMPLES:
                call()
            torch.cuda.synchronize()
            time.sleep(PAUSE_SECONDS)
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.json")
        profiler.export_chrome_trace(str(trace))
        return summarize(json.loads(trace.read_text(errors="replace"), strict=False)["traceEvents"])


def measure() -> Iterator[Json]:
    if not torch.cuda.is_available():
        raise PeerUnavailable("PyTorch sees no GPU")
    yield {"name": "version", "version": torch.__version__}
    for call in LIBRARY_CALLS:
        try:
            yield {"name": call.name, **_profile(prepare(call, "cuda"))}
        except Exception as error:
            yield {"name": call.name, "error": repr(error)}
