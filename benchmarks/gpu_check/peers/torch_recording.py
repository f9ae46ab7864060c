"""Records a few training steps with PyTorch's profiler."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch

from ..programs import Json
from ..workloads import RECORDED_STEPS
from . import PeerUnavailable


def measure() -> Iterator[Json]:
    if not torch.cuda.is_available():
        raise PeerUnavailable("PyTorch sees no GPU")
    layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    inputs = torch.randn(16, 512, 1024, device="cuda")
    schedule = torch.profiler.schedule(wait=1, warmup=2, active=RECORDED_STEPS, repeat=1)
    seconds = []
    with torch.profiler.profile(schedule=schedule, record_shapes=True) as profiler:
        for _ in range(3 + RECORDED_STEPS):
            start = time.perf_counter()
            optimizer.zero_grad()
            with torch.autocast("cuda", torch.bfloat16):
                loss = model(inputs).square().mean()
            loss.backward()
            optimizer.step()
            torch.cuda.synchronize()
            seconds.append(time.perf_counter() - start)
            profiler.step()
    trace = Path(tempfile.mkdtemp(), "trace.json")
    profiler.export_chrome_trace(str(trace))
    kernels_us = sum(
        event.device_time_total
        for event in profiler.events()
        if event.device_type == torch.autograd.DeviceType.CUDA and not event.is_user_annotation
    )
    row = {"steps_ms": sum(seconds[-RECORDED_STEPS:]) * 1e3, "kernels_ms": kernels_us / 1e3}
    yield {"name": f"PyTorch {torch.__version__}", "trace": str(trace), **row}
